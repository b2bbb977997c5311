"""A second action over a captured dict of 2 million entries, beside pickling and loading it once.

Each action has a new function, as it would in a notebook, and looks up a thousand keys.
"""

import os
import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr

ENTRIES, LOOKUPS = 2_000_000, 1000

Prices = dict[str, int]
MakeLookup = Callable[[Prices], Callable[[str], Any]]


def make_inputs(scale: float) -> tuple[Prices, list[str]]:
    prices = {f"item {n}": n % 997 for n in range(max(round(ENTRIES * scale), LOOKUPS))}
    return prices, list(prices)[:: len(prices) // LOOKUPS]


def as_expression(prices: Prices) -> Callable[[str], Any]:
    return lambda item: prices[item]


def with_loop(prices: Prices) -> Callable[[str], Any]:
    def find_price(item: str) -> int:
        while item not in prices:
            item = item[:-1]
        return prices[item]

    return find_price


def in_python(prices: Prices) -> Callable[[str], Any]:
    return lambda item: os.getpid() and prices.get(item)


def second_action(make_lookup: MakeLookup, task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    prices, items = make_inputs(task.scale)
    fm.from_iterable(items).map(make_lookup(prices)).sum()
    with task.timed():
        return [(fm.from_iterable(items).map(make_lookup(prices)).sum(),)]


def pickle_and_load(task: BenchmarkTask) -> AnswerRows:
    prices, items = make_inputs(task.scale)
    with task.timed():
        copy = pickle.loads(pickle.dumps(prices, pickle.HIGHEST_PROTOCOL))
    return [(sum(copy[item] for item in items),)]


def case(name: str, how: str, make_lookup: MakeLookup) -> Case:
    title = f"a second action over a captured dict, {how}"
    peer = Program("pickle", pickle_and_load, yardstick=True, speed=10)
    return Case(name, title, None, flowmr(partial(second_action, make_lookup)), [peer])


CASES = [
    case("captured-expression", "in one expression", as_expression),
    case("captured-loop", "in a loop", with_loop),
    case("captured-python", "in a step that runs in Python", in_python),
]
