import functools
import logging

import pytest
from support.audio import write_audio
from support.formats.recordings import CODECS, RATE, recording


@pytest.fixture
def warned():
    """Gives the text of the warnings so far."""
    messages = []
    handler = logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logger = logging.getLogger("harken")
    logger.addHandler(handler)
    yield lambda: "\n".join(messages)
    logger.removeHandler(handler)


@pytest.fixture(scope="session")
def encoded(tmp_path_factory):
    """Gives the bytes of `recording` in the format that a suffix stands for."""
    folder = tmp_path_factory.mktemp("encoded")

    @functools.cache
    def encode(suffix):
        return write_audio(folder / f"a.{suffix}", recording(), RATE, CODECS[suffix]).read_bytes()

    return encode


@pytest.fixture
def save(tmp_path):
    def write(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write
