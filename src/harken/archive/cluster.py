"""Running a worker over many recordings, on Ray Data."""

import logging
import os
import pickle
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import Any

from harken.archive.jobs import Job
from harken.archive.worker import Outcome, Worker
from harken.errors import HarkenError, needs_extra

LOCAL = "local"
# Small blocks of jobs keep every actor busy to the end.
_BLOCKS_PER_ACTOR = 64


@contextmanager
def connected(address: str, cores: int | None = None) -> Iterator[Any]:
    """Ray, joined to a cluster, or to one on this computer that talks to nothing else."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address == LOCAL:
        # On any system, this keeps Ray on the loopback address.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with needs_extra("ray", "`ray=`"):
        import ray
        import ray.data
    if ray.is_initialized():
        yield ray
        return
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address == LOCAL:
            with _without_dashboard():
                ray.init(LOCAL, num_cpus=cores, num_gpus=0, include_dashboard=False, **quiet)
        else:
            ray.init(address, **quiet)
    except (ConnectionError, ValueError) as cause:
        raise HarkenError(f"{address}: cannot connect to Ray: {cause}") from cause
    try:
        yield ray
    finally:
        ray.shutdown()


@contextmanager
def _without_dashboard() -> Iterator[None]:
    """Keep the dashboard's process from starting, which Ray has no setting for.

    Even with `include_dashboard=False`, that process asks cloud metadata servers where it runs.
    """
    from ray._private.node import Node

    node: Any = Node
    original = node.start_api_server
    node.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        node.start_api_server = original


class _Actor:
    def __init__(self, stored_worker: Any) -> None:
        import ray

        self._worker: Worker = ray.get(stored_worker[0])

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        outcome = self._worker.run(pickle.loads(row["job"]))
        return {"index": row["index"], "outcome": pickle.dumps(outcome)}


def run_on_ray(
    worker: Worker, jobs: Sequence[Job], address: str, cores: int | None
) -> Generator[Outcome]:
    """The outcomes in the jobs' order.

    Each actor loads the model once, and Ray redoes the work of one that dies.
    """
    # Ray prints its own news to standard output, where the results may be going.
    with redirect_stdout(sys.stderr), connected(address, cores) as ray:
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)

        processors = int(ray.cluster_resources().get("CPU", 1))
        actors = max(1, min(len(jobs), processors))
        # An actor does not start in this process's folder.
        rows = [
            {"index": index, "job": pickle.dumps(replace(job, path=job.path.absolute()))}
            for index, job in enumerate(jobs)
        ]
        blocks = min(len(jobs), _BLOCKS_PER_ACTOR * actors)
        dataset = ray.data.from_items(rows, override_num_blocks=blocks).map(
            _Actor,
            # By reference, as the worker holds the model's graph.
            fn_constructor_args=([ray.put(worker)],),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=len(jobs), initial_size=actors),
            num_cpus=1,
        )

        early: dict[int, bytes] = {}
        due = 0
        batches = dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
        for batch in batches:
            early |= {row["index"]: row["outcome"] for row in batch.to_pylist()}
            while due in early:
                yield replace(pickle.loads(early.pop(due)), job=jobs[due])
                due += 1
