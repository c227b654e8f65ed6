"""A stand-in for the Hugging Face Hub on loopback: one repository's listing and its files."""

import json
import shutil
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextmanager
def hub(repository, files):
    """`files` maps names in the repository to paths here. Yields the URL, and the list of files downloaded."""
    downloaded = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = urlsplit(self.path).path
            name = path.partition("/resolve/")[2].partition("/")[2]
            if path.startswith(f"/api/models/{repository}/tree/main"):
                listing = [{"type": "file", "path": name, "size": 1, "oid": "0" * 40} for name in files]
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(listing).encode())
            elif path.startswith(f"/{repository}/") and name in files:
                self.send_response(200)
                self.send_header("X-Repo-Commit", "1" * 40)
                self.send_header("ETag", f'"{sha256(name.encode()).hexdigest()}"')
                self.send_header("Content-Length", str(files[name].stat().st_size))
                self.end_headers()
                if self.command == "GET":
                    downloaded.append(name)
                    with files[name].open("rb") as file:
                        shutil.copyfileobj(file, self.wfile)
            else:
                self.send_error(404)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", downloaded
        finally:
            server.shutdown()
