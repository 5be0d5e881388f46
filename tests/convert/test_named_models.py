"""Downloads, from seeded checkpoints on a server of our own."""

import hashlib
import http.server
import io
import shlex
import threading

import pytest
import torch
from support.networks import published_small

import harken
from harken.api import models
from harken.convert.pretrained import find_pretrained


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append(self.path)
            if served.body is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(served.body) + served.missing))
            self.end_headers()
            self.wfile.write(served.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.body, served.missing = [], None, 0
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HARKEN_MIRROR", f"http://127.0.0.1:{served.server_port}")
        monkeypatch.setenv("HARKEN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        served.shutdown()


def as_file(tensors):
    file = io.BytesIO()
    torch.save(tensors, file)
    return file.getvalue()


def test_a_named_model_is_fetched_and_converted_once(server, cli, tmp_path):
    server.body = as_file(published_small("frame-mn10"))
    first, second = (cli("detect", "--example", "--model", "audioset-small") for _ in range(2))
    assert (first.status, first.out, second.err) == (0, second.out, "")
    assert "not the recorded 4a0fe320" in first.err
    assert server.requests == ["/frame_mn10_strong_1.pt"]
    assert len(harken.load("audioset-small").classes) == 447
    assert not list((tmp_path / "cache/downloads").iterdir())


def test_a_file_with_the_recorded_hash_gives_no_warning(server, cli, monkeypatch):
    tensors = {
        name.replace("model.model.", "model.beats."): tensor
        for name, tensor in published_small("beats-strong").items()
    }
    server.body = as_file(tensors)
    release = models.RELEASES["audioset"]._replace(sha256=hashlib.sha256(server.body).hexdigest())
    monkeypatch.setitem(models.RELEASES, "audioset", release)
    outcome = cli("detect", "--example", "--model", "audioset")
    assert (outcome.status, "SHA-256" in outcome.err) == (0, False)


@pytest.mark.parametrize(
    ("body", "missing", "cause"),
    [(None, 0, "404"), (b"half", 4, "download failed"), (b"<html>", 0, "is damaged")],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(
    body, missing, cause, server, cli, tmp_path
):
    server.body, server.missing = body, missing
    outcome = cli("detect", "--example", "--model", "audioset")
    message = outcome.err.splitlines()[-1]
    assert (outcome.status, cause in message) == (1, True)
    assert f"http://127.0.0.1:{server.server_port}/BEATs_strong_1.pt" in message
    command = shlex.split(message.partition("run: ")[2])
    assert command == [
        "harken",
        "import",
        "beats-strong",
        "BEATs_strong_1.pt",
        "--output",
        str(tmp_path / "cache/models/audioset"),
    ]
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_passt_is_fetched_once(server):
    server.body = as_file(published_small("passt"))
    assert [find_pretrained("passt").settings.kind for _ in range(2)] == ["passt", "passt"]
    assert server.requests == ["/passt-s-f128-p16-s10-ap.476-swa.pt"]
