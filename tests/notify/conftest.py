import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

SECRET = "hunter2"


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.before_answer()
        if self.server.status == 200:
            self.server.messages.append(message)
        self.send_response(self.server.status)
        if self.server.status == 429:
            self.send_header("Retry-After", "150")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hook():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        server.messages, server.status, server.before_answer = [], 200, lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/services/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def events(hook):
    return [(each["event"], each["finding"]["kind"]) for each in hook.messages]
