"""A server on this computer that takes the place of the publishers' releases."""

import http.server
import threading
from contextlib import contextmanager

from harken.files import digest
from harken.model.registry import RELEASES


class Mirror(http.server.HTTPServer):
    """Serves the files in `folder`, and notes what was asked for."""

    def __init__(self, folder, monkeypatch):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # How many bytes it promises and never sends.
        self.missing = 0
        self._monkeypatch = monkeypatch

    def file_of(self, name):
        return self.folder / RELEASES[name].url.rpartition("/")[2]

    def vouch_for(self, name):
        """Record the served file's checksum as that of a named model's release."""
        release = RELEASES[name]._replace(sha256=digest(self.file_of(name)))
        self._monkeypatch.setitem(RELEASES, name, release)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        path = self.server.folder / self.path.removeprefix("/")
        if not path.is_file():
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(path.stat().st_size + self.server.missing))
        self.end_headers()
        self.wfile.write(path.read_bytes())

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, monkeypatch):
    """Point harken at a new mirror, and at an empty cache in `folder / "cache"`."""
    (folder / "served").mkdir()
    with Mirror(folder / "served", monkeypatch) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HARKEN_MIRROR", mirror.url)
        monkeypatch.setenv("HARKEN_CACHE", str(folder / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        try:
            yield mirror
        finally:
            mirror.shutdown()
