"""The APIs that Terraform's Google provider calls, on loopback.

The provider checks next to nothing, so each request is held to Google's discovery documents.
"""

import json
import re
import threading
from email import message_from_bytes
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, unquote, urlsplit

from googleapiclient.discovery_cache import get_static_doc

from slurmsync.emulator.protocol import Refusal, not_found
from slurmsync.emulator.storage import Storage
from tests.gcp.test_discovery import check

_APIS = [("monitoring", "v3"), ("monitoring", "v1"), ("storage", "v1")]
_APIS += [("cloudresourcemanager", "v1")]
_DURATIONS = ("duration", "period", "alignmentPeriod", "autoClose")


def _methods_in(place):
    yield from place.get("methods", {}).values()
    for resource in place.get("resources", {}).values():
        yield from _methods_in(resource)


@cache
def _routes():
    routes = []
    for name, version in _APIS:
        document = json.loads(get_static_doc(name, version))
        for method in _methods_in(document):
            path = document["servicePath"] + method.get("flatPath", method["path"])
            path = path.replace("{metricDescriptorsId}", ".+")  # A metric's type has slashes.
            routes.append((re.sub(r"{\w+}", "[^/:]+", path), method, document["schemas"]))
    return routes


def _described(verb, path):
    for pattern, method, schemas in _routes():
        if method["httpMethod"] == verb and re.fullmatch(pattern, path):
            return method, schemas
    raise AssertionError(f"Google has no {verb} {path}")


def _as_stored(value):
    """Google leaves out what is empty, zero or false."""
    if isinstance(value, list):
        return [_as_stored(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_stored(item) for key, item in value.items() if item}
    return value


def values_of(key, value):
    """Each value of that key, at any depth."""
    if isinstance(value, dict):
        if key in value:
            yield value[key]
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from values_of(key, item)


def _split_upload(content_type, raw):
    message = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + raw)
    return [part.get_payload(decode=True) for part in message.get_payload()]


class AdminApis(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.resources = {}  # Monitoring's, by name.
        self.policies = {}  # IAM's, by the path of the project or the bucket.
        self.storage = Storage()
        self.problems = []
        self._uploads = {}
        self._ids = count(1)
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def environ(self):
        address = f"127.0.0.1:{self.server_port}"
        return {
            "GOOGLE_OAUTH_ACCESS_TOKEN": "emulated",
            "GOOGLE_MONITORING_CUSTOM_ENDPOINT": f"http://{address}/",
            "GOOGLE_STORAGE_CUSTOM_ENDPOINT": f"http://{address}/storage/v1/",
            "GOOGLE_RESOURCE_MANAGER_CUSTOM_ENDPOINT": f"http://{address}/v1/",
            "GCE_METADATA_HOST": address,
            "GCE_METADATA_IP": address,
            # The provider also asks who the user is, and goes on when the proxy refuses.
            "HTTPS_PROXY": f"http://{address}",
            "HTTP_PROXY": f"http://{address}",
        }

    def all(self, kind):
        return [each for name, each in self.resources.items() if name.split("/")[2] == kind]

    def grants(self):
        return {
            (path, binding["role"], member)
            for path, policy in self.policies.items()
            for binding in policy.get("bindings", [])
            for member in binding["members"]
        }

    def answer(self, verb, url, content_type, raw):
        try:
            with self._lock:
                return 200, self._call(verb, urlsplit(url), content_type, raw)
        except Refusal as refusal:
            return refusal.status, refusal.body
        except AssertionError as problem:
            self.problems.append(f"{verb} {url}: {problem}")
            return 400, Refusal(400, "invalid", str(problem)).body

    def _call(self, verb, url, content_type, raw):
        path, content = url.path.removeprefix("/upload")[1:], None
        if path.startswith("computeMetadata/"):
            raise not_found(path)
        if content_type.startswith("multipart/"):
            raw, content = _split_upload(content_type, raw)
        body = json.loads(raw or "{}")
        method, schemas = _described(verb, path)
        if body:
            check(body, method["request"], schemas, method["id"])
        for key in _DURATIONS:
            for duration in values_of(key, body):
                assert re.fullmatch(r"\d+s", duration), f"{key} is {duration}"

        api = method["id"].partition(".")[0]
        if method["id"].endswith("IamPolicy"):
            return self._iam(method["id"], path, body)
        if api == "storage":
            return self._object(verb, path, dict(parse_qsl(url.query)) | body, content)
        assert api == "monitoring", f"{method['id']} is not emulated"
        return self._monitoring(verb, unquote(path).partition("/")[2], _as_stored(body))

    def _iam(self, method, path, body):
        owner = re.search(r"(projects|b)/[^/:]+", path)[0]
        if method.endswith("setIamPolicy"):
            self.policies[owner] = body.get("policy", body)
        return self.policies.get(owner, {}) | {"etag": "ACAB"}

    def _object(self, verb, path, body, content):
        _, _, _, bucket, _, *rest = path.split("/")
        name = unquote(rest[0]) if rest else body["name"]
        if verb == "POST":
            self._uploads[name] = {"bucket": bucket, "contentType": body["contentType"]}, []
            if body["uploadType"] == "resumable":
                return {}
            return self.add_chunk(name, content, is_last=True)
        if name not in self.storage.objects:
            raise not_found(name)
        if verb == "DELETE":
            del self.storage.contents[name]
            return self.storage.objects.pop(name)
        return self.storage.objects[name]

    def add_chunk(self, name, chunk, is_last):
        details, chunks = self._uploads[name]
        chunks.append(chunk)
        if not is_last:
            return {}
        self.storage.put(name, b"".join(chunks))
        self.storage.objects[name] |= details
        return self.storage.objects[name]

    def _monitoring(self, verb, name, body):
        if verb == "POST":
            self._check_references(body)
            own = body["type"] if name.endswith("/metricDescriptors") else next(self._ids)
            name = f"{name}/{own}"
            self.resources[name] = body | {"name": name}
        if name not in self.resources:
            raise not_found(name)
        if verb == "PATCH":
            self._check_references(body)
            self.resources[name] |= body
        if verb == "DELETE":
            users = [each for each in self.all("alertPolicies") if name in json.dumps(each)]
            assert users in ([], [self.resources[name]]), "a policy still uses it"
            del self.resources[name]
            return {}
        return self.resources[name]

    def _check_references(self, body):
        for channel in body.get("notificationChannels", []):
            assert channel in self.resources, f"there is no channel {channel}"
        known = [each["type"] for each in self.all("metricDescriptors")]
        for condition in values_of("conditionAbsent", body):
            metric = re.search(r'metric\.type="(.*?)"', condition["filter"])[1]
            assert metric in known, f"the metric {metric} has no descriptor"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content_type, body = self.headers.get("Content-Type", ""), self._body()
        query, headers = dict(parse_qsl(urlsplit(self.path).query)), {}
        # A real bundle is too large for one request, so it comes in chunks.
        if extent := self.headers.get("Content-Range"):
            is_last = not extent.endswith("/*")
            status, reply = 200, self.server.add_chunk(query["name"], body, is_last)
            if not is_last:
                headers["X-Http-Status-Code-Override"] = "308"
        else:
            status, reply = self.server.answer(self.command, self.path, content_type, body)
            if query.get("uploadType") == "resumable":
                headers["Location"] = f"http://127.0.0.1:{self.server.server_port}{self.path}"
        self._reply(status, headers, json.dumps(reply).encode())

    def _reply(self, status, headers, text):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def do_CONNECT(self):
        self.send_error(403)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length") or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, *_):
        pass
