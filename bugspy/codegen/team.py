"""Spare threads that help one chain with the parts of its large loops.

A team is a row of integers. The chain posts a job there and takes parts from it until none is left; helpers
that are awake do the same. So the chain never waits for one that sleeps, and needs none at all.

Nothing relies on the strong memory order of x86. The write of LEFT releases the job and the chain's memory to
whoever takes a part, and each addition to DONE releases that part's results to the chain.
"""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator

import numpy as np

from bugspy.codegen.ir import LONG, POINTER, Function, Value
from bugspy.codegen.machine import compile_all

# The fields of a team. LEFT counts the parts not yet taken, and POSTED the jobs so far.
MEMORY, LEFT, DONE, POSTED, PART, PLAN, STRIDE, PRIVATE = range(8)
_FIELDS = 16  # a whole number of cache lines
_MOST_TEAMS = 64
_POLLS = 2_000_000  # about a millisecond, which bridges the gap between one gradient and the next
_NAP_SECONDS = 0.002

_teams = np.zeros((_MOST_TEAMS, _FIELDS), np.int64)
_taken: set[int] = set()
_lock = threading.Lock()


def run_part(code: Function, part: Value, memory: Value, row: Value, private: Value) -> None:
    """Call a part's function, whose further parameters are its row of the plan and the private sums."""
    part.load(POINTER).call([part, memory, code.rng, row, private])


def _take_part(code: Function, team: Value) -> Value:
    """Run a part if one is left, and say whether one was. The job stays as it is until all are done."""
    left = team.at(LEFT).atomic("add", -1)

    def run() -> None:
        part, memory, plan, private = (team.at(k).load(POINTER) for k in (PART, MEMORY, PLAN, PRIVATE))
        run_part(code, part, memory, plan.at(left * team.at(STRIDE).load(LONG)), private)
        team.at(DONE).atomic("add", 1)

    code.when(left > 0, run)
    return left > 0


def share_out(code: Function, part: Value, plan: Value, stride: Value, count: Value, private: Value) -> None:
    """Run rows 1 to `count` of the plan, with the running chain's team if it has one."""
    alone = code.scratch(_FIELDS)
    alone.at(MEMORY).store(code.memory)
    address = code.memory.cast("ptrtoint", LONG)

    def find(k: Value, found: Value) -> list[Value]:
        team = code.array(_teams).at(k * _FIELDS)
        return [team.at(MEMORY).watch().equals(address).choose(team, found)]

    (team,) = code.loop(code.constant(0, LONG), code.constant(_MOST_TEAMS, LONG), find, [alone])
    job = {PART: part, PLAN: plan, STRIDE: stride, PRIVATE: private, DONE: count.like(0)}
    for field, value in job.items():
        team.at(field).store(value)
    team.at(LEFT).atomic("xchg", count)
    team.at(POSTED).atomic("add", 1)
    code.repeat(lambda: _take_part(code, team))
    code.repeat(lambda: team.at(DONE).watch() < count)


@functools.cache
def _server() -> tuple[object, int]:
    """A function that takes parts from the team at `memory` until none has come for a while."""
    code = Function()
    idle = code.scratch(1)
    idle.store(code.constant(0, LONG))

    def work() -> None:
        _take_part(code, code.memory)
        idle.store(code.constant(0, LONG))

    def poll() -> Value:
        code.when(code.memory.at(LEFT).watch() > 0, work)
        idle.store(polls := idle.load(LONG) + 1)
        return polls < _POLLS

    code.repeat(poll)
    (compiled,) = compile_all([code])
    return compiled, compiled.address


def _help(team: np.ndarray, stop: threading.Event) -> None:
    seen = 0
    while not stop.wait(_NAP_SECONDS):
        if team[POSTED] != seen:
            ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(_server()[1])(None, team.ctypes.data, None)
            seen = int(team[POSTED])


@contextlib.contextmanager
def helpers(memory: np.ndarray, count: int) -> Iterator[None]:
    """Lend `count` threads to the chain that owns `memory`. Its draws are the same for any count.

    Enter and leave only while that chain is not running.
    """
    with _lock:
        place = min(set(range(_MOST_TEAMS)) - _taken, default=None) if count > 0 else None
        if place is not None:
            _taken.add(place)
    if place is None:
        yield
        return
    team, stop = _teams[place], threading.Event()
    team[:] = 0
    team[MEMORY] = memory.ctypes.data
    threads = [threading.Thread(target=_help, args=(team, stop), daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        stop.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
        team[MEMORY] = 0
        _taken.discard(place)
