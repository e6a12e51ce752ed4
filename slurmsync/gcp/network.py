"""One HTTP exchange, through requests: httplib2, the client's default, is not thread-safe."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests


class Reply(NamedTuple):
    """Also the shape that google-auth expects of a response."""

    status: int
    headers: Mapping[str, str]
    data: bytes


class Network:
    def __init__(self, start: Callable[[Callable[[], Reply]], "Future[Reply]"]) -> None:
        self._start = start
        self._session = requests.Session()
        # Reading the proxy settings costs as much as a request.
        merge = self._session.merge_environment_settings
        self._options: Callable[[str], Any] = cache(lambda at: merge(at, {}, True, None, None))
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=32))

    def send(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> Reply:
        """Raises OSError when no whole reply arrives in time. requests bounds only silences."""
        exchange = self._start(lambda: self._exchange(method, url, body, headers, timeout))
        if not wait([exchange], timeout).done:
            raise TimeoutError(f"no answer in {timeout:.1f} s")
        return exchange.result()

    def _exchange(
        self, method: str, url: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> Reply:
        try:
            # Prepared apart from the session, which would let ~/.netrc replace our token.
            request = requests.Request(method, url, headers, data=body).prepare()
            options = dict(self._options(urlsplit(url)._replace(path="", query="").geturl()))
            if "Metadata-Flavor" in request.headers:
                options["proxies"] = {}
            # A shorter time to connect tells what was never sent from what may have arrived.
            response = self._session.send(
                request, timeout=(0.9 * timeout, timeout), allow_redirects=False, **options
            )
            content = b"".join(response.iter_content(2**20))  # Its own pieces are of 10 KB.
        except requests.ConnectTimeout:
            raise ConnectionError(f"no connection in {timeout:.1f} s") from None
        except requests.RequestException as error:
            # requests calls a silence inside the body a ConnectionError, so the cause decides.
            cause = _root_cause(error)
            if isinstance(cause, TimeoutError):
                raise TimeoutError(f"no answer in {timeout:.1f} s") from None
            raise ConnectionError(getattr(cause, "strerror", None) or str(cause)) from None
        return Reply(response.status_code, response.headers, content)


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
