import os

# Tests run side by side. Threads that wait for each other, and Ray's polite workers, would starve.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("RAY_worker_niceness", "0")

from typing import NamedTuple

import pytest
from hypothesis import settings
from support.models import write_energy_model

from harken.cli import run

pytest_plugins = ["support.browser", "support.selection"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [line.split("\t") for line in self.out.splitlines()[1:]]


@pytest.fixture
def cli(capfd):
    """Runs a command in this process."""

    def call(*arguments):
        capfd.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def energy_model(tmp_path_factory):
    return write_energy_model(tmp_path_factory.mktemp("energy"))
