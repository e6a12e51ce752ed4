"""Google's client library, wrapped for single calls, pages and batches."""

import uuid
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import httplib2
from googleapiclient.discovery import build_from_document
from googleapiclient.errors import BatchError, HttpError

from slurmsync.errors import Failure
from slurmsync.gcp import routes
from slurmsync.gcp.credentials import Credentials
from slurmsync.gcp.errors import ApiError, from_reply, no_reply
from slurmsync.gcp.forms import Form
from slurmsync.gcp.transport import Transport
from slurmsync.log import trace
from slurmsync.model.error import ErrorKind
from slurmsync.model.machine import region_of

K = TypeVar("K", bound=Hashable)
Json = dict[str, Any]
# Small at first, since little is known of how fast they are answered, or how many are refused.
_SMALLEST_BATCH, _FIRST_BATCH, _LARGEST_BATCH = 10, 100, 500
_VERSION = "x-goog-api-version"
# Formatting headers is the largest cost of a batch.
_NEEDLESS_IN_A_BATCH = ("accept", "accept-encoding", "user-agent", "x-goog-api-client")


class Call(NamedTuple):
    method: str
    request: Any
    region: str = ""

    @property
    def quota(self) -> tuple[str, str]:
        """Google counts its rate limits by method and region."""
        return self.method, self.region


class _Http:
    """What the client expects of httplib2. With a `credentials` attribute it would bypass us."""

    def __init__(self, transport: Transport, credentials: Credentials) -> None:
        self._transport, self._credentials = transport, credentials

    def request(
        self,
        uri: str,
        method: str = "GET",
        body: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[Any, bytes]:
        signed = dict(headers or {})
        self._credentials.authorize(signed)
        reply = self._transport.send(method, uri, body, signed)
        if reply.status == 401:
            self._credentials.expire()
        return httplib2.Response({**reply.headers, "status": reply.status}), reply.data


class Google:
    """It only reads. The client that writes is in writer.py."""

    writes = False

    def __init__(
        self, transport: Transport, credentials: Credentials, project: str, refused: set[str]
    ) -> None:
        self.transport = transport
        self._batch_size = _FIRST_BATCH
        self.refused = refused  # The unproven forms that have not worked.
        self.credentials = credentials
        self._http = _Http(transport, credentials)
        self._project = project
        self._resources: dict[str, Any] = {}

    @cached_property
    def project(self) -> str:
        return self._project or self.credentials.project()

    def prepare(self, method: str, **parameters: Any) -> Call:
        route = routes.ROUTES[method]
        if route.writes and not self.writes:
            raise TypeError(f"{method} changes something, and this client only reads")
        if "{project}" in route.path:
            parameters.setdefault("project", self.project)
        if "requestId" in route.query:
            # Retries resend this very request, so one whose reply was lost is not done twice.
            bits = self.transport.host.random.getrandbits(128)
            parameters.setdefault("requestId", str(uuid.UUID(int=bits, version=4)))
        request = self._resource(method).call(prettyPrint=False, **parameters)
        if Form.API_VERSION in self.refused:
            request.headers.pop(_VERSION, None)
        region = parameters.get("region") or region_of(parameters.get("zone", ""))
        return Call(method, request, region)

    def call(self, method: str, **parameters: Any) -> Json:
        call = self.prepare(method, **parameters)
        try:
            return self.transport.retrying(lambda: self.execute(call))
        except ApiError as error:
            if error.status != 400 or not call.request.headers.get(_VERSION):
                raise
        # Google may not know the dated API version, so try once without it.
        del call.request.headers[_VERSION]
        reply = self.transport.retrying(lambda: self.execute(call))
        self.refused.add(Form.API_VERSION)
        return reply

    def download(self, method: str, **parameters: Any) -> bytes:
        call = Call(method, self._resource(method).call_media(**parameters))
        call.request.postproc = lambda _, content: {"content": content}
        return bytes(self.transport.retrying(lambda: self.execute(call))["content"])

    def pages(self, method: str, fields: str, **parameters: Any) -> Iterator[Json]:
        # Only a missing token ends a listing: a page may be empty and still have one.
        token = None
        while True:
            page = self.call(
                method, fields=f"{fields},nextPageToken", pageToken=token, **parameters
            )
            yield page
            token = page.get("nextPageToken")
            if not token:
                return

    def batch(
        self,
        calls: Mapping[K, Call],
        still_wanted: Callable[[list[K]], Collection[K]] = lambda keys: keys,
    ) -> dict[K, Json | Failure]:
        """Send Compute calls in batches, and retry the parts that meet a passing fault.

        `still_wanted` is asked before each send. A call that it never lets through has no result.
        Once a call is throttled, the rest under its quota get the same result without being sent.
        """
        results: dict[K, Json | Failure] = {}
        throttled: dict[tuple[str, str], Failure] = {}
        pending = list(calls)
        tries = 0
        while True:
            to_retry = []
            for keys in self._in_batches(pending):
                unsent = _answer_throttled(keys, calls, throttled, results)
                wanted = list(still_wanted(unsent))
                replies = self._send_and_resize([calls[key] for key in wanted])
                for key, reply in zip(wanted, replies, strict=True):
                    results[key] = reply
                    if not isinstance(reply, ApiError):
                        continue
                    if reply.fault is ErrorKind.PASSING:
                        to_retry.append(key)
                    elif reply.fault is ErrorKind.THROTTLED:
                        throttled[calls[key].quota] = reply
            pending = to_retry
            tries += 1
            if not pending or not self.transport.back_off(tries):
                return results

    def _in_batches(self, keys: list[K]) -> Iterator[list[K]]:
        """Cut lazily, since each send changes the size of the next batch."""
        start = 0
        while start < len(keys):
            end = start + self._batch_size
            yield keys[start:end]
            start = end

    def _send_and_resize(self, calls: list[Call]) -> list[Json | Failure]:
        """Send one batch, and size the next to take a third of the time that a reply may."""
        clock = self.transport.host.clock
        began = clock.monotonic()
        results = self._send(calls)
        if len(calls) >= _SMALLEST_BATCH:
            took = max(clock.monotonic() - began, 0.001)
            fits = len(calls) * self.transport.timeout / 3 / took
            most = min(4 * self._batch_size, _LARGEST_BATCH)
            self._batch_size = max(_SMALLEST_BATCH, min(int(fits), most))
        return results

    def _resource(self, method: str) -> Any:
        if method not in self._resources:
            api = method.partition(".")[0]
            root = routes.root_url(api, self.credentials.universe, self.transport.host.environ)
            document = routes.document(method, root)
            self._resources[method] = build_from_document(document, http=self._http)
        return self._resources[method]

    def execute(self, call: Call) -> Json:
        """One try."""
        try:
            result = _result_of(call, call.request.execute(), None)
        except (HttpError, ValueError) as error:
            result = _result_of(call, None, error)
        if isinstance(result, Failure):
            raise result
        return result

    def _send(self, calls: list[Call]) -> list[Json | Failure]:
        if not calls:
            return []
        results: list[Json | Failure] = []

        def collect(_: str, reply: Any, error: Exception | None) -> None:
            call = calls[len(results)]
            result = _result_of(call, reply, error)
            results.append(result)
            said = result if isinstance(result, Failure) else "ok"
            trace.debug("  %s %s: %s", call.request.method, call.request.uri, said)

        batch = self._resource(calls[0].method).new_batch_http_request(collect)
        for call in calls:
            for header in _NEEDLESS_IN_A_BATCH:
                call.request.headers.pop(header, None)
            batch.add(call.request)
        try:
            batch.execute()
        except Failure as failure:
            return [failure] * len(calls)
        except (HttpError, LookupError, ValueError, TypeError) as error:
            # The client raises the last three for a reply with a missing or garbled part.
            return results + [_result_of(call, None, error) for call in calls[len(results) :]]
        return results


def _answer_throttled(
    keys: list[K],
    calls: Mapping[K, Call],
    throttled: Mapping[tuple[str, str], Failure],
    results: dict[K, Json | Failure],
) -> list[K]:
    """Give each call whose quota is used up that failure as its result. Return the other keys."""
    others = []
    for key in keys:
        quota = calls[key].quota
        if quota in throttled:
            results[key] = throttled[quota]
        else:
            others.append(key)
    return others


def _result_of(call: Call, reply: Any, error: Exception | None) -> Json | Failure:
    if isinstance(error, HttpError) and not isinstance(error, BatchError):
        failure = from_reply(error.resp.status, error.content)
        needed = routes.ROUTES[call.method].permission
        if needed and failure.status == 403 and failure.fault is ErrorKind.NEEDS_PERSON:
            cure = f"needs {needed}, which {routes.role_with(needed)} has"
            return ApiError(403, failure.code, f"{failure.message[:250]} ({cure})")
        return failure
    if error or not isinstance(reply, dict):
        return no_reply(f"the reply to {call.method} is garbled")
    return reply
