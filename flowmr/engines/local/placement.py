"""The process's pools, and which of them each run is given.

A run joins a busy pool if it can. It cannot if that has too few workers, another environment,
another value for a module's setting, or another isolation group. Then it takes an idle pool, or
starts one.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import threading
from time import monotonic

from flowmr.engines.local.environment import Environment
from flowmr.engines.local.pool import Pool, PoolSpec, SettingDigests

_MAX_IDLE_POOLS = 2
# Before it starts a second pool of a kind, a run waits this long for the first to fall idle. So
# short runs that cannot share take turns, and a run that feeds another is only delayed.
_PATIENCE_SECONDS = 0.5
_POLL_SECONDS = 0.005

_lock = threading.RLock()
_run_numbers = itertools.count()
# The one that was last started or left comes last.
_pools: list[Pool] = []


async def acquire(
    spec: PoolSpec, environment: Environment, settings: SettingDigests, group: object
) -> tuple[Pool, int]:
    """A pool, and the number of the run that now has a place in it."""
    arrived_at = monotonic()
    while True:
        with _lock:
            pool = _find(spec, environment, settings, group) or _start_if_due(spec, arrived_at)
            # Workers that are still starting would be taken for stalled.
            if pool and not (pool.runs and pool.is_starting()):
                return pool, _admit(pool, spec, environment, settings, group)
        await asyncio.sleep(_POLL_SECONDS)


def release(pool: Pool, run: int, clean: bool) -> None:
    """A run that is not `clean` was interrupted, or did not finish in every worker."""
    with _lock:
        pool.runs.remove(run)
        if clean and pool.main_run == run:
            pool.main_run = None
        if pool.runs or pool not in _pools:
            return
        _pools.remove(pool)
        _pools.append(pool)
        if pool.retired or pool.interrupted or not clean:
            _discard(pool)
        for surplus in [each for each in _pools if not each.runs][:-_MAX_IDLE_POOLS]:
            _discard(surplus)


def isolate(pool: Pool) -> bool:
    """Keep other runs out of a pool until it is idle. False unless it has only one."""
    with _lock:
        is_alone = len(pool.runs) == 1 and not pool.has_strays
        if is_alone:
            pool.group = object()
        return is_alone


def kill_all() -> None:
    with _lock:
        for pool in list(_pools):
            _discard(pool)


def _find(
    spec: PoolSpec, environment: Environment, settings: SettingDigests, group: object
) -> Pool | None:
    for pool in [pool for pool in reversed(_pools) if pool.runs]:
        fits = pool.spec.workers >= spec.workers and pool.spec.output_files == spec.output_files
        agrees = all(pool.settings.get(place, it) == it for place, it in settings.items())
        if (
            fits
            and agrees
            and (pool.group, pool.environment) == (group, environment)
            and pool.is_usable()
        ):
            return pool
    for pool in [pool for pool in reversed(_pools) if not pool.runs and pool.spec == spec]:
        if pool.is_usable():
            return pool
        _discard(pool)
    return None


def _start_if_due(spec: PoolSpec, arrived_at: float) -> Pool | None:
    alike = [pool.started_at for pool in _pools if pool.spec == spec and not pool.retired]
    if alike and monotonic() < max(arrived_at, *alike) + _PATIENCE_SECONDS:
        return None
    _pools.append(Pool(spec))
    return _pools[-1]


def _admit(
    pool: Pool, spec: PoolSpec, environment: Environment, settings: SettingDigests, group: object
) -> int:
    run = next(_run_numbers)
    if not pool.runs:
        pool.owner, pool.environment, pool.group = run, environment, group
        pool.settings = {}
    pool.settings |= settings
    if pool.main_run is None and pool.spec == spec:
        pool.main_run = run
    pool.runs.append(run)
    return run


def _discard(pool: Pool) -> None:
    _pools.remove(pool)
    pool.kill()


def _disown_all() -> None:
    """In a forked child, where a thread that no longer exists may have held the lock."""
    global _lock
    _lock = threading.RLock()
    while _pools:
        _pools.pop().disown()


os.register_at_fork(after_in_child=_disown_all)
