"""Folders of recordings, with odd names and bad files among them."""

from support.audio import burst, write_audio

ODD_NAMES = [
    "with space.wav",
    "café.wav",
    "a.b.c.wav",
    "-dash.wav",
    "deep/with space.wav",
    "same.wav",
    "same.flac",
    "same.wav.wav",
]
BAD_FILES = {
    "corrupt.flac": b"fLaC" + bytes(range(256)) * 9,
    "empty.wav": b"",
    "text.wav": b"Not a sound.",
}


def write_archive(folder, good_files):
    plain_names = [f"{index % 7}/{index}.wav" for index in range(good_files - len(ODD_NAMES))]
    for index, name in enumerate([*ODD_NAMES, *plain_names]):
        codec = "flac" if name.endswith("flac") else "pcm_s16le"
        write_audio(folder / name, burst(1, index / 1000, 0.8), 16_000, codec)
    for name, data in BAD_FILES.items():
        (folder / name).write_bytes(data)
    return folder


def write_burst(path, onset=0.5, offset=1.0, seconds=2):
    return write_audio(path, burst(seconds, onset, offset), 16_000)


def contents(folder):
    """The bytes of each file, by its path from the folder."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
