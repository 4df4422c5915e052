"""Workers on a Dask cluster. Dask does the scheduling, and reruns what a lost worker held."""

import asyncio
import logging
import time
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import hmmcos
from hmmcos.errors import InputError, log, option
from hmmcos.parallel import Workers

CONNECT_SECONDS = 5
RECOUNT_SECONDS = 2


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    """The workers of the scheduler at this address, once it has any, and they run the same versions as we do."""
    try:
        import distributed
    except ImportError:
        raise InputError(f"{option('scheduler')} needs Dask: install hmmcos with its `cluster` extra") from None
    for name in ("distributed", "distributed.client"):  # they log tracebacks for what is also raised
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        _require_same_versions("scheduler", address, asyncio.run(_scheduler_versions(address)))
        with warnings.catch_warnings(action="ignore", category=distributed.versions.VersionMismatchWarning):
            client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {str(error) or 'it does not answer'}") from None

    counted_at, slots = -float("inf"), 0

    def backlog() -> int:
        """Follows the cluster as workers come and go."""
        nonlocal counted_at, slots
        if time.monotonic() - counted_at > RECOUNT_SECONDS:
            counted_at, slots = time.monotonic(), sum(client.nthreads().values())
        return 8 * max(slots, 4)

    try:
        if not client.nthreads():
            log.warning("waiting for a worker to join %s", address)
            client.wait_for_workers(1)
        for worker, versions in client.get_versions()["workers"].items():
            _require_same_versions("worker", worker, versions)
        for worker, version in client.run(_version, on_error="return").items():
            if version != hmmcos.__version__:
                raise InputError(f"the worker at {worker} needs hmmcos {hmmcos.__version__}, but has: {version}")
        yield Workers(client.get_executor(pure=False), backlog)
    except (CancelledError, distributed.KilledWorker, OSError) as error:
        raise InputError(f"lost the cluster at {address} ({type(error).__name__}); run the command again") from None
    finally:
        client.close(timeout=0.5)


async def _scheduler_versions(address: str) -> Mapping[str, Any]:
    """Asked without a client, because a client's greeting is among the things that differ between versions."""
    from distributed import Security, rpc

    credentials = Security().get_connection_args("client")
    async with (
        asyncio.timeout(2 * CONNECT_SECONDS),
        rpc(address, timeout=CONNECT_SECONDS, connection_args=credentials) as scheduler,
    ):
        return await scheduler.versions()


def _require_same_versions(role: str, address: str, versions: Mapping[str, Any]) -> None:
    """Work travels as pickles of Dask's own classes and of bytecode, which another version cannot read."""
    from distributed.versions import get_versions

    ours, theirs = _versions_that_matter(get_versions()), _versions_that_matter(versions)
    if ours != theirs:
        here = [version for version in ours if version not in theirs]
        there = [version for version in theirs if version not in ours]
        raise InputError(
            f"version mismatch: the {role} at {address} has {' and '.join(there)}, but this machine has "
            f"{' and '.join(here)}; install the same on every machine"
        )


def _versions_that_matter(versions: Mapping[str, Any]) -> list[str]:
    packages = versions["packages"]
    major, minor, *_ = packages["python"].split(".")
    return [f"dask {packages.get('dask')}", f"distributed {packages.get('distributed')}", f"Python {major}.{minor}"]


def _version() -> str:
    return hmmcos.__version__
