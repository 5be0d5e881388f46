"""Where the audio comes from: a folder of data sets, and packages from Debian 12 and PyPI."""

import csv
import gzip
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harken.audio import Samples, stream

RATE = 16_000
_SUFFIXES = {".flac", ".mp3", ".ogg", ".wav"}

# OpenClonk's archives are a header, a table of entries, and then the entries' contents.
_GZIP_MAGIC = b"\x1f\x8b"
_GROUP_HEADER_BYTES = 204
# An entry has a name, a flag for archives within archives, a size and an offset.
_GROUP_ENTRY = struct.Struct("<260s4xii4xi36x")


@dataclass(frozen=True)
class Sources:
    data: Path
    """The folder of data sets."""
    work: Path
    """Packages are unpacked in here, once."""

    def root(self, source: str) -> Path:
        """The folder of a data set or, for `debian/NAME` and `pypi/NAME`, of a package."""
        if not source.startswith(("debian/", "pypi/")):
            return self.data / source
        folder = self.work / source
        if not folder.exists():
            _fetch(folder)
        return folder

    def files(self, source: str, patterns: str) -> list[Path]:
        """The recordings that match any of some patterns, which have no suffix."""
        root = self.root(source)
        found = []
        for pattern in patterns.split():
            paths = sorted(root.rglob(f"{pattern}.*"))
            paths = [path for path in paths if path.suffix in _SUFFIXES and path.exists()]
            if not paths:
                raise FileNotFoundError(f"{source} has no recording called {pattern}")
            found += paths
        # Games ship one sound in several places.
        return list({path.read_bytes(): path for path in found}.values())

    def esc50(self, folds: Collection[int]) -> list[tuple[Path, str]]:
        """Each clip of these folds, with its class."""
        with (self.data / "esc50/meta/esc50.csv").open() as table:
            rows = [row for row in csv.DictReader(table) if int(row["fold"]) in folds]
        return [(self.data / "esc50/audio" / row["filename"], row["category"]) for row in rows]


def read(path: Path) -> Samples:
    return np.concatenate(list(stream(path, RATE)))


def _fetch(folder: Path) -> None:
    """Unpack the package that the folder is named after. Debian's need apt-get and dpkg-deb."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        files = Path(scratch, "files")
        if folder.parent.name == "debian":
            subprocess.run(["apt-get", "download", "-qq", folder.name], cwd=scratch, check=True)
            subprocess.run(["dpkg-deb", "-x", *Path(scratch).glob("*.deb"), files], check=True)
            _open_archives(files)
        else:
            project = folder.name.partition("==")[0]
            download = ["download", "-q", "--no-deps", f"--no-binary={project}", folder.name]
            subprocess.run([sys.executable, "-m", "pip", *download], cwd=scratch, check=True)
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                archive.extractall(files, filter="data")
        files.rename(folder)


def _open_archives(folder: Path) -> None:
    """Unpack the archives in which games keep their sounds."""
    for path in list(folder.rglob("*.pk3")):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(path.with_suffix(""))
    for path in list(folder.rglob("Sound.ocg")):
        group = gzip.decompress(_GZIP_MAGIC + path.read_bytes()[len(_GZIP_MAGIC) :])
        for name, contents in _group_files(group, path.with_suffix("")):
            name.parent.mkdir(parents=True, exist_ok=True)
            name.write_bytes(contents)


def _group_files(group: bytes, folder: Path) -> Iterator[tuple[Path, bytes]]:
    # The header's count of entries is scrambled, but the table and its contents fill the archive.
    entries = []
    table_end = _GROUP_HEADER_BYTES
    contents_size = 0
    while table_end + contents_size < len(group):
        name, is_group, size, offset = _GROUP_ENTRY.unpack_from(group, table_end)
        entries.append((folder / name.partition(b"\0")[0].decode(), is_group, size, offset))
        table_end += _GROUP_ENTRY.size
        contents_size += size
    for path, is_group, size, offset in entries:
        contents = group[table_end + offset :][:size]
        if is_group:
            yield from _group_files(contents, path.with_suffix(""))
        else:
            yield path, contents
