"""The emulated cloud's front door: routing, batches, the metadata server and injected faults."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from slurmsync.clock import Clock
from slurmsync.emulator import unproven
from slurmsync.emulator.capacity import Capacity
from slurmsync.emulator.catalog import Catalog
from slurmsync.emulator.compute import Compute
from slurmsync.emulator.observability import Logging, Monitoring
from slurmsync.emulator.protocol import Refusal, Request, apply_mask, not_found, parse_mask
from slurmsync.emulator.quotas import region_of
from slurmsync.emulator.remedies import Remedies
from slurmsync.emulator.storage import Storage
from slurmsync.emulator.tpus import Tpus

TOKEN = "emulated-access-token"
_JSON = "application/json"


class Response(NamedTuple):
    status: int
    content_type: str
    body: bytes


@dataclass
class Trap:
    """Runs an effect at the next `times` calls of a method, or of all that match a pattern."""

    method: str
    effect: Callable[[Request], object]
    times: float
    after: bool


class Cloud:
    def __init__(self, clock: Clock, project: str) -> None:
        self.clock, self.project = clock, project
        self.compute = Compute(clock, project)
        self.capacity = Capacity(self.compute)
        self.remedies = Remedies(self.compute)
        self.catalog = Catalog(self.compute)
        self.storage = Storage()
        self.logging, self.monitoring = Logging(), Monitoring()
        self.tpus = Tpus(clock, project)
        self.attributes = {"slurm_instance_role": "controller"}
        self.has_service_account = True
        self.unproven = ""  # Or "refused" or "empty": what becomes of forms that nobody has tried.
        self.calls: list[Request] = []  # Each part of a batch is one.
        self.http_requests: list[str] = []
        self.bytes_sent = 0
        self.traps: list[Trap] = []
        self.lock = threading.RLock()
        services = (
            self.compute,
            self.capacity,
            self.remedies,
            self.catalog,
            self.storage,
            self.tpus,
            self.logging,
            self.monitoring,
        )
        self.routes = {key: route for each in services for key, route in each.routes().items()}

    def on(
        self,
        method: str,
        effect: Callable[[Request], object],
        times: float = 1,
        after: bool = False,
    ) -> None:
        """An effect may change the world, or raise Refusal or ConnectionError."""
        self.traps.append(Trap(method, effect, times, after))

    def refuse(self, method: str, status: int, reason: str, times: float = float("inf")) -> None:
        def effect(request: Request) -> None:
            raise Refusal(status, reason, f"Injected {reason} for {request.method}.")

        self.on(method, effect, times)

    def drop(self, method: str, times: float = 1, after: bool = False) -> None:
        """Close the connection, before or after the call has taken effect."""

        def effect(request: Request) -> None:
            raise ConnectionError("connection reset")

        self.on(method, effect, times, after)

    def finish_operations(self) -> None:
        self.compute.finish_operations()
        self.tpus.finish_operations()

    def mutations(self) -> list[Request]:
        """The calls that change the cluster."""
        writes = (call for call in self.calls if self.routes[call.method].verb != "GET")
        return [call for call in writes if call.method.startswith(("compute.", "tpu."))]

    def handle(self, verb: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Raises ConnectionError if the connection is to be dropped."""
        headers = {key.lower(): value for key, value in headers.items()}
        path = urlsplit(url).path
        with self.lock:
            self.http_requests.append(path)
            self.finish_operations()
            try:
                if path.startswith("/computeMetadata/"):
                    response = self._metadata(path.removeprefix("/computeMetadata/v1/"), headers)
                elif path == "/token":  # Where a key file's token_uri may point.
                    response = _json(200, {"access_token": TOKEN, "expires_in": 3600})
                elif headers.get("authorization") != f"Bearer {TOKEN}":
                    raise Refusal(401, "authError", "Invalid Credentials")
                elif path == "/batch/compute/v1":
                    response = self._batch(headers["content-type"], body.decode())
                else:
                    response = self._call(verb, url, body, "x-goog-api-version" in headers)
            except Refusal as refusal:
                response = _json(refusal.status, refusal.body)
            self.bytes_sent += len(response.body)
            return response

    def _run_traps(self, request: Request, after: bool = False) -> None:
        for trap in self.traps:
            if trap.times > 0 and trap.after == after and fnmatchcase(request.method, trap.method):
                trap.times -= 1
                trap.effect(request)

    def _call(self, verb: str, url: str, body: bytes, has_api_version: bool) -> Response:
        parts = urlsplit(url)
        for method, route in self.routes.items():
            if route.verb == verb and (match := _pattern(route.path).fullmatch(parts.path)):
                path = {key: unquote(value) for key, value in match.groupdict().items()}
                query = dict(parse_qsl(parts.query))
                return self._answer(
                    Request(method, path, query, json.loads(body or "{}")), has_api_version
                )
        raise not_found(parts.path)

    def _answer(self, request: Request, has_api_version: bool) -> Response:
        if self.unproven and unproven.answer(request, has_api_version, self.unproven) is not None:
            return _json(200, {})
        self.calls.append(request)
        self._charge(request)
        self._run_traps(request)
        if request.path.get("project", self.project) != self.project:
            raise not_found(f"projects/{request.path['project']}")
        reply = self.compute.repeated(request) or self.routes[request.method].handler(request)
        if isinstance(reply, bytes):
            response = Response(200, "application/octet-stream", reply)
        else:
            masked = apply_mask(reply, parse_mask(request.query.get("fields", "")))
            response = _json(200, masked, pretty=request.query.get("prettyPrint") != "false")
        self._run_traps(request, after=True)
        return response

    def _charge(self, request: Request) -> None:
        compute = self.compute
        writes = self.routes[request.method].verb != "GET"
        if request.method.startswith("compute."):
            compute.quotas.charge(request, "write" if writes else "read")
            if writes and not compute.repeated(request):
                compute.quotas.admit(request, compute.running[request.method, region_of(request)])

    def _batch(self, content_type: str, body: str) -> Response:
        self._run_traps(Request("batch", {}, {}, {}))
        parts = body.split("--" + content_type.partition("boundary=")[2].strip('"'))[1:-1]
        if len(parts) > 1000:
            raise Refusal(400, "invalid", "A batch holds at most 1000 requests.")
        replies = []
        for part in reversed(parts):  # Google promises no order.
            outer, inner, content = part.split("\n\n", 2)
            content_id = outer.partition("Content-ID: <")[2].partition(">")[0].replace("\n", "")
            verb, url, _ = inner.split(" ", 2)
            try:
                reply = self._call(
                    verb, url, content.strip().encode(), "x-goog-api-version" in inner
                )
            except Refusal as refusal:
                reply = _json(refusal.status, refusal.body)
            replies.append(
                "--batch_reply\r\nContent-Type: application/http\r\n"
                f"Content-ID: <response-{content_id}>\r\n\r\n"
                f"HTTP/1.1 {reply.status} Status\r\nContent-Type: {_JSON}\r\n\r\n"
                f"{reply.body.decode()}\r\n"
            )
        text = "".join(replies) + "--batch_reply--\r\n"
        return Response(200, "multipart/mixed; boundary=batch_reply", text.encode())

    def _metadata(self, path: str, headers: Mapping[str, str]) -> Response:
        if headers.get("metadata-flavor") != "Google":
            raise Refusal(403, "forbidden", "Missing Metadata-Flavor:Google header.")
        self._run_traps(Request("metadata", {"path": path}, {}, {}))
        account = "instance/service-accounts/default/"
        values: dict[str, object] = {
            "instance/network-interfaces/": [{"ip": "192.0.2.2"}, {"ip": "192.0.2.3"}],
            "instance/attributes/": dict(self.attributes),
            "project/project-id": self.project,
        }
        if self.has_service_account:
            values[account] = {"email": "controller@example.com", "scopes": []}
            values[account.replace("default", "controller@example.com")] = values[account]
            values[account + "token"] = {"access_token": TOKEN, "expires_in": 3600}
        if (value := values.get(path)) is None:
            raise not_found(path)
        if isinstance(value, str):
            return Response(200, "application/text", value.encode())
        return _json(200, value)


def _json(status: int, value: object, pretty: bool = False) -> Response:
    text = json.dumps(value, indent=2) if pretty else json.dumps(value, separators=(",", ":"))
    return Response(status, _JSON, text.encode())


@cache
def _pattern(path: str) -> re.Pattern[str]:
    return re.compile("/" + re.sub(r"{(\w+)}", r"(?P<\1>[^/:]+)", path))
