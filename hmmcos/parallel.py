"""The seam between work and where it runs: any `concurrent.futures.Executor` will do."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from hmmcos import limits

Job = TypeVar("Job")
Result = TypeVar("Result")

CGROUP = Path("/sys/fs/cgroup")
THREAD_NAME = "hmmcos"


@dataclass(frozen=True)
class Workers:
    """`backlog` says how many jobs to keep submitted; without an executor they run in the caller."""

    executor: Executor | None = None
    backlog: Callable[[], int] = lambda: 1

    @property
    def share_the_gil(self) -> bool:
        return isinstance(self.executor, ThreadPoolExecutor)

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[tuple[Job, Result]]:
        """Each job with its result, in order. Jobs are drawn lazily, so their number costs no memory."""
        jobs = iter(jobs)
        first = list(islice(jobs, 2))
        if self.executor is None or (len(first) < 2 and self.share_the_gil):
            yield from ((job, function(job)) for job in chain(first, jobs))
            return
        submitted: deque[tuple[Job, Future[Result]]] = deque()

        def oldest() -> tuple[Job, Result]:
            job, future = submitted.popleft()
            return job, future.result()

        try:
            for job in chain(first, jobs):
                submitted.append((job, self.executor.submit(function, job)))
                while submitted and (len(submitted) >= self.backlog() or submitted[0][1].done()):
                    yield oldest()
            while submitted:
                yield oldest()
        finally:
            for _, future in submitted:
                future.cancel()


@cache
def _cpu_quota() -> float:
    """A container's share of the CPUs, from version 2 or 1 of cgroups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or the word "max"
            quota, period = map(int, " ".join((CGROUP / name).read_text() for name in names).split())
            return math.ceil(quota / period) if quota > 0 else math.inf
    return math.inf


def usable_cpus() -> int:
    """The CPUs this process may use, which under a batch system or in a container are fewer than the machine has."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(allowed, _cpu_quota(), limits.JOBS))


@lru_cache(maxsize=2)
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Starting threads takes longer than many a call. They do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(count, THREAD_NAME)


@contextmanager
def threads(jobs: int | None = None) -> Iterator[Workers]:
    """On one of these threads, further work stays there: waiting for the others could leave none free."""
    count = usable_cpus() if jobs is None else jobs
    limits.require_between("jobs", count, 1, limits.JOBS)
    alone = count == 1 or threading.current_thread().name.startswith(THREAD_NAME)
    yield Workers() if alone else Workers(_pool(count, os.getpid()), lambda: 4 * count)
