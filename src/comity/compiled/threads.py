"""Threads for kernels, which release the interpreter lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from comity.errors import SettingsError

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None = None) -> int:
    """The number asked for, or else one for each core that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if threads < 1:
        raise SettingsError(f"threads must be 1 or more, or None for all cores; got {threads}.")
    return threads


def thread_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int | None = None,
    on_failure: Callable[[], None] = lambda: None,
) -> list[Result]:
    """`work` applied to each item, in order. No thread outlives the call, which keeps fork safe.

    After an error or an interrupt, `on_failure` can tell long work that is under way to stop.
    """
    workers = min(thread_count(threads), len(items))
    if workers <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(work, items))
        except BaseException:
            on_failure()
            raise
