"""Finds Google credentials and keeps a fresh token."""

import json
import os
import threading
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

import google.auth
import google.auth.credentials
from google.auth.exceptions import GoogleAuthError
from google.oauth2 import service_account

from slurmsync.clock import Deadline
from slurmsync.errors import Failure, UsageError
from slurmsync.gcp.errors import ApiError, from_reply, no_reply
from slurmsync.gcp.metadata import Metadata, read_path
from slurmsync.gcp.network import Reply
from slurmsync.gcp.transport import Transport

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_CURE = (
    "attach a service account to this VM, or name a key file in the config's "
    "google_app_cred_path or in GOOGLE_APPLICATION_CREDENTIALS"
)


class _VmAccount(google.auth.credentials.Credentials):  # type: ignore[misc]
    """The library's own would first ask for the account's address, which we have no use for."""

    def __init__(self, transport: Transport) -> None:
        super().__init__()
        self._transport = transport

    def refresh(self, request: object) -> None:
        self._transport.retrying(self._fetch)

    def _fetch(self) -> None:
        text = read_path(self._transport, "instance/service-accounts/default/token")
        if not text:
            raise ApiError(404, "notFound", "this VM has no service account")
        try:
            reply = json.loads(text)
            now = datetime.now(timezone.utc).replace(tzinfo=None)
            expiry = now + timedelta(seconds=reply["expires_in"])
            self.token = reply["access_token"]
            self.expiry = expiry
        except (ValueError, LookupError, TypeError):
            raise no_reply("the metadata server's token is garbled") from None


class Credentials:
    def __init__(self, transport: Transport, key_file: str, metadata: Metadata) -> None:
        self._transport = transport
        self._lock = threading.Lock()
        self._failure: Failure | None = None
        self._failed_in: Deadline | None = None  # Each pass has a deadline of its own.
        self._project = ""
        if key_file:
            self._source = _from_key_file(key_file)
            self._project = self._source.project_id or ""
        elif _has_default_file(transport.host.environ):
            try:
                self._source, self._project = google.auth.default(_SCOPES)
            except (GoogleAuthError, OSError) as error:
                raise Failure(f"cannot load the default Google credentials: {error}") from None
        elif metadata.on_google:
            self._source = _VmAccount(transport)
        else:
            raise Failure(f"no Google credentials, and no metadata server to ask; {_CURE}")
        self.universe: str = metadata.universe or self._source.universe_domain

    def project(self) -> str:
        project = self._project or read_path(self._transport, "project/project-id")
        if not project:
            raise UsageError("the config has no key project, and the credentials name none")
        return project

    def authorize(self, headers: dict[str, str]) -> None:
        with self._lock:  # Threads would each fetch a token.
            if self._failure and self._failed_in is self._transport.deadline:
                raise self._failure  # Once per pass is enough to wait for that.
            if not self._source.valid:
                try:
                    self._source.refresh(self._request)
                except (GoogleAuthError, ApiError) as error:
                    said = str(error.args[0] if error.args else error)[:200]
                    self._failure = Failure(f"no usable Google credentials ({said}); {_CURE}")
                    self._failed_in = self._transport.deadline
                    raise self._failure from None
            self._source.apply(headers)

    @property
    def has_token(self) -> bool:
        return bool(self._source.valid)

    def expire(self) -> None:
        self._source.token = None

    def _request(
        self,
        url: str,
        method: str = "GET",
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        **_: Any,
    ) -> Reply:
        """The transport for google-auth. It raises our errors, whose retries know the deadline."""

        def attempt() -> Reply:
            reply = self._transport.send(method, url, body, headers or {})
            if reply.status in (408, 429) or reply.status >= 500:
                raise from_reply(reply.status, reply.data)
            return reply

        return self._transport.retrying(attempt)


def _from_key_file(path: str) -> Any:
    try:
        return service_account.Credentials.from_service_account_file(path, scopes=_SCOPES)
    except OSError as error:
        problem = error.strerror
    except (ValueError, AttributeError, GoogleAuthError):
        problem = "it is not a service account's JSON key"
    raise UsageError(f"google_app_cred_path: cannot use {path}: {problem}")


def _has_default_file(environ: Mapping[str, str]) -> bool:
    gcloud = environ.get("CLOUDSDK_CONFIG") or os.path.expanduser("~/.config/gcloud")
    saved_login = os.path.join(gcloud, "application_default_credentials.json")
    return bool(environ.get("GOOGLE_APPLICATION_CREDENTIALS")) or os.path.exists(saved_login)
