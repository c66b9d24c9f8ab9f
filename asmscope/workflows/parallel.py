"""Spreads Python's own work over the machine's cores, in worker processes."""

import gc
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from asmscope.core.cleanup import adopt, process_group, temporary_folder
from asmscope.core.errors import ToolError

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from multiprocessing.context import BaseContext

_Result = TypeVar("_Result")
_MOST_WORKERS = 16
_may_fork = ContextVar("may_fork", default=False)
_inherited: list[Callable[[int], Any]] = []  # the work, which a forked worker finds here


def most_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)


@contextmanager
def worker_pool(workers: int, context: "BaseContext | None" = None) -> Iterator["Executor"]:
    """Its workers end with this process."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    with temporary_folder() as folder:
        pool = ProcessPoolExecutor(workers, context, adopt, (process_group(), folder))
        try:
            yield pool
        except BrokenExecutor:
            raise ToolError("a worker was killed, most likely for want of memory") from None
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def forking_allowed() -> Iterator[None]:
    """For the command line. A program that calls asmscope may hold what a fork would break."""
    token = _may_fork.set(sys.platform == "linux")
    try:
        yield
    finally:
        _may_fork.reset(token)


def in_parallel(
    work: Callable[[int], _Result], count: int, wanted: bool, spare: Callable[[], object] = bool
) -> Generator[_Result, None, None]:
    """The result for each number below `count`, in order. All else that `work` does may be lost.

    `spare` is called here once a worker has finished something, if there are workers.
    """
    workers = min(most_workers(), count) if wanted and _may_fork.get() and not _inherited else 1
    if workers < 2:
        yield from map(work, range(count))
        return
    from concurrent.futures import FIRST_COMPLETED, wait
    from multiprocessing import get_context

    _inherited.append(work)
    gc.freeze()  # else each worker's collections would copy the memory that it shares
    try:
        with worker_pool(workers, get_context("fork")) as pool:
            pending = deque(pool.submit(_do_inherited, number) for number in range(count))
            wait(pending, return_when=FIRST_COMPLETED)
            spare()
            while pending:
                yield pending.popleft().result()
    finally:
        _inherited.clear()
        gc.unfreeze()


def _do_inherited(number: int) -> Any:
    return _inherited[0](number)
