"""A web site on loopback for the tests of `web` and `browser`."""

import io
import threading
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

from harness_core import CallFinished
from harness_core.testing import call

PYTHON_DOCS = Path("/usr/share/doc/python3.11/html")


def page(body, content_type="text/html; charset=utf-8", status=200, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return status, {"Content-Type": content_type, **headers}, body.encode() if isinstance(body, str) else body


def redirect(url, status=302, **headers):
    return page("", status=status, Location=url, **headers)


def pdf(text, times=1):
    """One compressed page that shows the text so many times."""
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def table(**items):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in items.items()})

    writer, content, file = PdfWriter(), DecodedStreamObject(), io.BytesIO()
    sheet = writer.add_blank_page(200, 200)
    font = table(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    sheet[NameObject("/Resources")] = table(Font=table(F1=font))
    content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET\n".encode() * times)
    sheet.replace_contents(content.flate_encode())
    writer.write(file)
    return file.getvalue()


class Handler(SimpleHTTPRequestHandler):
    """Serves `pages`, each a `page` or a function from the request to one, and under the rest, Python's manual."""

    def __init__(self, *arguments):
        super().__init__(*arguments, directory=PYTHON_DOCS)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
        self.server.requests.append(request)
        if (found := self.server.pages.get(self.path.partition("?")[0])) is None:
            return super().do_GET()
        if answer := found(request) if callable(found) else found:
            status, headers, content = answer
            with suppress(OSError):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

    do_POST = do_PUT = do_DELETE = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, host, port):
        super().__init__((host, port), Handler)
        self.pages, self.requests, self.connections = {}, [], 0
        self.place = f"{host}:{self.server_port}"
        self.url = f"http://{self.place}"

    def verify_request(self, *_):
        self.connections += 1
        return True


@contextmanager
def serving_site(host="127.0.0.1", port=0, tls=None):
    with Site(host, port) as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


def guard_of(harness, **names):
    """The harness's guard, which now knows only these names under .test. A list gives its answers in turn."""

    async def resolve(host):
        if (answers := names.get(host.removesuffix(".test"))) is None:
            raise OSError("no such name")
        return (answers if isinstance(answers, str) else answers.pop(0)).split()

    guard = harness.plugins.get("web").instance.parts.guard
    guard.resolve = resolve
    return guard


async def approve(request):
    return True


async def fetch(harness, url, **arguments):
    """The result of one call, which the harness's model makes."""
    harness.agent.model.replies.extend([call("fetch_url", url=url, **arguments), "Done."])
    harness.approver = approve
    result = await harness.run("Go.")
    return (await harness.log(result.session)).last(CallFinished)
