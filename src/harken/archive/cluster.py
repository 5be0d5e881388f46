"""The same per-recording work, on Ray Data."""

import logging
import os
import pickle
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any
from unittest import mock

from harken.archive.jobs import Job, Outcome, Worker
from harken.errors import HarkenError

LOCAL = "local"


@contextmanager
def connected(address: str, cores: int | None = None) -> Iterator[Any]:
    """Ray, joined to the cluster at `address`, or to one on this computer that talks to nothing else."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address == LOCAL:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = (
            "0"  # On any system, this keeps Ray on the loopback address.
        )
    try:
        import ray
        import ray.data
    except ModuleNotFoundError as cause:
        raise HarkenError(
            "--ray needs the 'ray' extra: run pip install '.[ray]' in harken's folder"
        ) from cause
    if ray.is_initialized():
        yield ray
        return
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address == LOCAL:
            # Even with the dashboard and usage statistics off, its process asks cloud metadata servers where it runs.
            with mock.patch("ray._private.node.Node.start_api_server"):
                ray.init(LOCAL, num_cpus=cores, num_gpus=0, include_dashboard=False, **quiet)
        else:
            ray.init(address, **quiet)
    except (ConnectionError, ValueError) as cause:
        raise HarkenError(f"{address}: cannot connect to Ray: {cause}") from cause
    try:
        yield ray
    finally:
        ray.shutdown()


class _Actor:
    def __init__(self, make_worker: Callable[[], Worker]) -> None:
        self._worker = make_worker()

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        return {
            "index": row["index"],
            "outcome": pickle.dumps(self._worker(pickle.loads(row["job"]))),
        }


def run_on_ray(
    make_worker: Callable[[], Worker], jobs: Sequence[Job], address: str, cores: int | None
) -> Generator[Outcome]:
    """The outcomes in the jobs' order. Each actor loads the model once, and Ray redoes the work of one that dies."""
    # Ray prints its own news to standard output, where the results may be going.
    with redirect_stdout(sys.stderr), connected(address, cores) as ray:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        actors = max(1, min(len(jobs), int(ray.cluster_resources().get("CPU", 1))))
        rows = [{"index": index, "job": pickle.dumps(job)} for index, job in enumerate(jobs)]
        dataset = ray.data.from_items(rows, override_num_blocks=min(len(jobs), 64 * actors)).map(
            _Actor,
            fn_constructor_args=(make_worker,),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=len(jobs), initial_size=actors),
            num_cpus=1,
        )
        early, due = dict[int, bytes](), 0
        for batch in dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            early |= {row["index"]: row["outcome"] for row in batch.to_pylist()}
            while due in early:
                yield pickle.loads(early.pop(due))
                due += 1
