"""Fetching published checkpoints."""

import logging
import os
from pathlib import Path

import pooch
from rich.progress import Progress

from harken.errors import ModelError
from harken.files import cache_folder
from harken.terminal import progress_bar

log = logging.getLogger(__name__)

_MEGABYTE = 1_000_000
_TIMEOUT_SECONDS = 60


def download(url: str, sha256: str | None, advice: str) -> Path:
    """A file from the cache or the network. `advice` says what to do with a copy of one's own."""
    name = url.rpartition("/")[2]
    if mirror := os.environ.get("HARKEN_MIRROR"):
        url = f"{mirror.rstrip('/')}/{name}"
    folder = cache_folder() / "downloads"
    if not (folder / name).is_file():
        log.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        with progress_bar(counted="{task.completed:.0f} MB") as bar:
            downloader = pooch.HTTPDownloader(
                progressbar=_Megabytes(bar, name), chunk_size=_MEGABYTE, timeout=_TIMEOUT_SECONDS
            )
            return Path(pooch.retrieve(url, sha256, name, folder, downloader=downloader))
    except OSError as cause:  # The errors of requests are of this kind too.
        raise ModelError(
            f"{name}: the download failed: {cause}. Download {url} yourself, and {advice}"
        ) from cause
    except ValueError as cause:
        raise ModelError(
            f"{url}: was refused, as its SHA-256 is not the recorded {sha256}. "
            f"If you have a copy that you trust, {advice}"
        ) from cause


class _Megabytes:
    """Our progress bar, with the methods of tqdm's that pooch calls."""

    total = 0

    def __init__(self, bar: Progress, name: str) -> None:
        self._bar = bar
        self._task = bar.add_task(name, total=None)

    def update(self, size: int) -> None:
        self._bar.update(self._task, advance=size / _MEGABYTE, total=self.total / _MEGABYTE or None)

    def reset(self) -> None:
        self._bar.reset(self._task)

    def close(self) -> None:
        self._bar.remove_task(self._task)
