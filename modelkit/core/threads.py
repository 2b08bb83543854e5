"""Running independent pieces of array work on all cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# The BLAS thread limit is global, so only one caller at a time may set it and start workers.
_cores = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many threads as BLAS may use, so that OMP_NUM_THREADS and threadpoolctl govern modelkit too."""
    return min((pool["num_threads"] for pool in _blas().info()), default=os.cpu_count() or 1)


def in_order(work: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """`map`, on threads. Outcomes come in order, so their sum does not depend on the thread count."""
    threads = thread_count() if len(items) > 1 else 1
    if threads == 1 or not _cores.acquire(blocking=False):
        yield from map(work, items)
        return
    try:
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            running: deque[Future[Outcome]] = deque()
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        _cores.release()
