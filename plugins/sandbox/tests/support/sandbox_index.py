"""A web server on loopback that is also a package index, with one small Python package on it."""

import io
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from harness_plugin_web.addresses import AddressChecker

WHEEL = "greeting-1.0-py3-none-any.whl"


def wheel():
    files = {
        "greeting.py": "def greet(name):\n    return f'Hello, {name}!'\n",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files["greeting-1.0.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@contextmanager
def index():
    """Its `requests` are the path and the headers of each. It can also play the proxy of a company."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers))
            pages = {"/simple/greeting/": f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(), f"/{WHEEL}": wheel()}
            body = pages.get(self.path, b"answered\n")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_CONNECT(self):
            server.requests.append((self.path, self.headers))
            self.send_response(200)
            self.end_headers()
            self.close_connection = False  # So it also answers the request that comes through the tunnel.

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.port = [], server.server_port
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def resolve_to_loopback(monkeypatch, *, is_public=False):
    """Has the sandbox's proxy find 127.0.0.1 for every name, and use no other proxy. Returns the names it looks up."""
    asked = []

    async def resolve(host):
        asked.append(host)
        return ["127.0.0.1"]

    def checker(hosts, _):
        return AddressChecker(hosts, resolve, **({"is_public": lambda _: True} if is_public else {}))

    monkeypatch.setattr("harness_plugin_sandbox.network.allow_list.AddressChecker", checker)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return asked
