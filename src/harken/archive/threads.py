"""Running a worker over many recordings, on this computer's cores."""

import threading
from collections.abc import Generator, Sequence

from harken.archive.jobs import Job
from harken.archive.progress import ProgressBar
from harken.archive.worker import Outcome, Worker
from harken.parallel import in_order

# So that a long recording leaves no core idle, though not every result is held.
_JOBS_AHEAD_PER_THREAD = 100


def run_on_threads(
    worker: Worker, jobs: Sequence[Job], threads: int, bar: ProgressBar
) -> Generator[Outcome]:
    """The outcomes in the jobs' order. The bar follows each recording to its end."""
    stopping = threading.Event()

    def advance(job: Job, seconds: float) -> None:
        # Ctrl-C reaches only the main thread.
        if stopping.is_set():
            raise KeyboardInterrupt
        bar.advance(job, seconds)

    def run(job: Job) -> Outcome:
        return worker.run(job, advance)

    if threads == 1:
        return bar.finishing(run(job) for job in jobs)
    ahead = _JOBS_AHEAD_PER_THREAD * threads
    return bar.finishing(in_order(run, jobs, threads, ahead, stopping.set))
