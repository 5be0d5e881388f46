"""Working ahead on threads."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    ahead: int,
    stop: Callable[[], None] = lambda: None,
) -> Generator[Result]:
    """Each item's result in turn, with at most `ahead` more under way.

    At the end, also an early one, `stop` is called before those under way are waited for.
    """
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while pending and (len(pending) > ahead or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop()
        pool.shutdown(cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work that runs its own threads. NumPy's would fight them for the cores, and spin."""
    from threadpoolctl import threadpool_limits  # Detecting has no use for it.

    with threadpool_limits(1, "blas"):
        yield


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # A container or a scheduler may allow only some.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
