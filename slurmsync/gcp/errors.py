"""Errors as Google's APIs report them, at once or on a finished operation."""

import json
from collections.abc import Mapping
from typing import Any

from slurmsync.errors import Failure
from slurmsync.model.error import kind_of_error
from slurmsync.model.finding import FindingKind

# The TPU API's operations fail with gRPC's codes.
_GRPC = {
    3: (400, "INVALID_ARGUMENT"),
    5: (404, "NOT_FOUND"),
    7: (403, "PERMISSION_DENIED"),
    8: (503, "RESOURCE_POOL_EXHAUSTED"),
    9: (400, "FAILED_PRECONDITION"),
}


class ApiError(Failure):
    about = FindingKind.GOOGLE

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(f"{code}: {message[:400]}")
        self.status, self.code, self.message = status, code, message
        self.fault = kind_of_error(status, code, message[:400])


def no_reply(message: str) -> ApiError:
    return ApiError(0, "NO_REPLY", message)


def from_reply(status: int, content: bytes) -> ApiError:
    # Parsed here because the client's own summary drops `reason` when `details` is present.
    try:
        error = json.loads(content)["error"]
        code = (error.get("errors") or [{}])[0].get("reason") or error.get("status")
        return ApiError(status, str(code or f"HTTP_{status}"), str(error["message"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        return ApiError(status, f"HTTP_{status}", content[:200].decode(errors="replace"))


def from_operation(operation: Mapping[str, Any]) -> ApiError | None:
    if "error" not in operation:
        return None
    if "errors" not in operation["error"] and "code" in operation["error"]:
        error = operation["error"]
        return ApiError(*_GRPC.get(error["code"], (500, "UNKNOWN")), error.get("message", ""))
    first = (operation["error"].get("errors") or [{}])[0]
    status = operation.get("httpErrorStatusCode", 500)
    return ApiError(status, first.get("code", "UNKNOWN"), first.get("message", ""))
