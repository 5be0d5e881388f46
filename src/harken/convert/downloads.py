"""Fetching published checkpoints."""

import http.client
import logging
import os
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harken.errors import ModelError
from harken.files import cache_folder, digest, replacing
from harken.terminal import progress_bar

log = logging.getLogger(__name__)

_MEGABYTE, _PATIENCE_SECONDS = 1_000_000, 60


@contextmanager
def downloaded(
    url: str, advice: str, *, sha256: str | None = None, keep: bool = False
) -> Iterator[Path]:
    """The file, from the cache or the network. `advice` says what to do with a copy that was fetched by hand."""
    name = url.rpartition("/")[2]
    if mirror := os.environ.get("HARKEN_MIRROR"):
        url = f"{mirror.rstrip('/')}/{name}"
    path = cache_folder() / "downloads" / name
    try:
        if not path.is_file():
            _fetch(url, path)
        if sha256:
            check_digest(path, sha256)
        yield path
    except ModelError as cause:
        keep = False  # Or a bad copy would be found again on every run.
        raise ModelError(f"{cause}. Download {url} yourself, and {advice}") from cause
    finally:
        if not keep:
            path.unlink(missing_ok=True)


def check_digest(path: Path, sha256: str) -> None:
    # The publishers give no checksums. These come from others who hold the files, so a mismatch only warns.
    if (actual := digest(path)) != sha256:
        log.warning("%s: its SHA-256 is %s, and not the recorded %s", path.name, actual, sha256)


def _fetch(url: str, path: Path) -> None:
    log.info("Downloading %s", url)
    try:
        with (
            urllib.request.urlopen(url, timeout=_PATIENCE_SECONDS) as response,
            replacing(path) as draft,
            draft.open("wb") as file,
            progress_bar(counted="{task.completed} MB") as bar,
        ):
            size = int(response.headers.get("Content-Length", 0))
            task = bar.add_task(path.name, total=size // _MEGABYTE or None)
            while block := response.read(_MEGABYTE):
                file.write(block)
                bar.update(task, completed=file.tell() // _MEGABYTE)
            if file.tell() < size:
                raise OSError(f"it stopped after {file.tell()} of {size} bytes")
    except (OSError, ValueError, http.client.HTTPException) as cause:
        raise ModelError(f"{path.name}: the download failed: {cause}") from cause
