"""Serves an emulated cloud over HTTP on loopback."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from slurmsync.emulator.cloud import Cloud


class Server(ThreadingHTTPServer):
    cloud: Cloud  # May be swapped, since google-auth reads its address only once per process.
    latency = 0.0
    trickles = ""  # Replies to paths with this in them come a byte a second.
    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def environ(self) -> dict[str, str]:
        return environ(f"127.0.0.1:{self.server_port}")


def environ(address: str) -> dict[str, str]:
    """The variables that keep every request, and every credential look-up, at this address."""
    override = "CLOUDSDK_API_ENDPOINT_OVERRIDES_"
    return {
        "GCE_METADATA_HOST": address,
        "GCE_METADATA_IP": address,
        override + "COMPUTE": f"http://{address}/compute/v1/",
        override + "STORAGE": f"http://{address}/storage/v1/",
        override + "TPU": f"http://{address}/",
        override + "SECRETMANAGER": f"http://{address}/",
        override + "CLOUDRESOURCEMANAGER": f"http://{address}/",
        override + "LOGGING": f"http://{address}/",
        override + "MONITORING": f"http://{address}/",
        "CLOUDSDK_CONFIG": "/nonexistent",
        "GOOGLE_APPLICATION_CREDENTIALS": "",
        "SLURMSYNC_PUBLIC_DIR": "/nonexistent",  # Nor may its passes be taken for the host's.
        "no_proxy": "127.0.0.1",
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        time.sleep(self.server.latency)
        reply = self.server.cloud.handle(self.command, self.path, dict(self.headers), body)
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Metadata-Flavor", "Google")
        self.end_headers()
        sent = 0
        while self.server.trickles and self.server.trickles in self.path and sent < len(reply.body):
            sent += self.wfile.write(reply.body[sent : sent + 1])
            time.sleep(1)
        self.wfile.write(reply.body[sent:])

    do_POST = do_DELETE = do_GET

    def date_time_string(self, timestamp: float | None = None) -> str:
        return super().date_time_string(self.server.cloud.clock.now())

    def log_message(self, format: str, *args: object) -> None:
        pass
