"""Each verb beside the plain Python that it equals. All take and give `(key, int)` pairs."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import flowmr as fm

OTHER = [(0, 5), (0, 6), (2, 7), ("a", 8), ("a", 9), (None, 10), (("x", 1), 11), ("alone", 12)]


class Verb(NamedTuple):
    flow: Callable
    plain: Callable
    # Its result's order: "kept", "lost" or "made".
    order: str = "kept"
    # Its result depends on the order of its input.
    needs_order: bool = False


def groups(pairs):
    grouped = {}
    for key, value in pairs:
        grouped.setdefault(key, []).append(value)
    return grouped


def joined(left, right, how):
    lefts, rights = groups(left), groups(right)
    if how in ("semi", "anti"):
        return [(key, value) for key, value in left if (key in rights) == (how == "semi")]
    return [
        (key, (v, w))
        for key in lefts | rights
        for v in lefts.get(key, [None] * (how in ("right", "outer")))
        for w in rights.get(key, [None] * (how in ("left", "outer")))
    ]


def then(flow, plain, fn, order="lost"):
    """A verb whose values `fn` turns back into ints."""
    return Verb(
        lambda f: flow(f).map_values(fn), lambda ps: [(k, fn(v)) for k, v in plain(ps)], order
    )


def join(how):
    return then(
        lambda f: f.join(fm.from_iterable(OTHER), how=how),
        lambda ps: joined(ps, OTHER, how),
        lambda v: v if how in ("semi", "anti") else weigh([-99 if x is None else x for x in v]),
    )


def fold(fn):
    return Verb(
        lambda f: f.reduce_by_key(fn),
        lambda ps: [(k, functools.reduce(fn, vs)) for k, vs in groups(ps).items()],
        "lost",
    )


def weigh(numbers):
    """One number that depends on all of them, and on their order."""
    return sum(place * number for place, number in enumerate(numbers, 1))


def first_of_each(pairs, key):
    return list({key(pair): pair for pair in reversed(pairs)}.values())


def total_order(pair):
    return pair[1], repr(pair[0])


async def later(pair):
    return pair[0], pair[1] - 1


async def twice(pair):
    yield pair
    yield pair[0], 0


class Sums(fm.Job):
    async def reduce(self, inbox, out):
        totals = Counter()
        async for key, value in inbox:
            totals[key] += value
        await out.send_all(totals.items())


def with_own_counts(flow):
    return flow.join(flow.count_by_key()).map_values(lambda both: both[0] * both[1])


VERBS = {
    "map": Verb(
        lambda f: f.map(lambda p: (p[0], p[1] * 3 + 1)), lambda ps: [(k, v * 3 + 1) for k, v in ps]
    ),
    "async map": Verb(lambda f: f.map(later), lambda ps: [(k, v - 1) for k, v in ps]),
    "map in threads": Verb(
        lambda f: f.map(lambda p: (p[0], -p[1]), concurrency=3), lambda ps: [(k, -v) for k, v in ps]
    ),
    "flat_map": Verb(
        lambda f: f.flat_map(lambda p: [p] * (p[1] % 3)),
        lambda ps: [p for p in ps for _ in range(p[1] % 3)],
    ),
    "async flat_map": Verb(
        lambda f: f.flat_map(twice), lambda ps: [q for p in ps for q in (p, (p[0], 0))]
    ),
    "filter": Verb(lambda f: f.filter(lambda p: p[1] % 4), lambda ps: [p for p in ps if p[1] % 4]),
    "map_batches": Verb(
        lambda f: f.map_batches(lambda ps: [p for p in ps if p[1] > -30], size=5),
        lambda ps: [p for p in ps if p[1] > -30],
    ),
    "map_values": Verb(lambda f: f.map_values(abs), lambda ps: [(k, abs(v)) for k, v in ps]),
    "values, key_by": Verb(
        lambda f: f.values().key_by(lambda v: v % 5), lambda ps: [(v % 5, v) for _, v in ps]
    ),
    "keys, frequencies": Verb(
        lambda f: f.keys().frequencies(), lambda ps: Counter(k for k, _ in ps).items(), "lost"
    ),
    "count_by_key": Verb(
        lambda f: f.count_by_key(), lambda ps: Counter(k for k, _ in ps).items(), "lost"
    ),
    "reduce_by_key, sum": fold(operator.add),
    "reduce_by_key, max": fold(lambda a, b: a if a > b else b),
    "reduce_by_key, other": fold(lambda a, b: functools.reduce(operator.xor, [a, b])),
    "aggregate_by_key": then(
        lambda f: f.aggregate_by_key(list, lambda vs, v: vs.append(v) or vs, operator.iadd),
        lambda ps: groups(ps).items(),
        lambda vs: weigh(sorted(vs)),
    ),
    "group_by_key": then(
        lambda f: f.group_by_key(), lambda ps: groups(ps).items(), lambda vs: weigh(sorted(vs))
    ),
    "map_groups": Verb(
        lambda f: f.map_groups(lambda k, vs: [(k, sum(vs))]),
        lambda ps: [(k, sum(vs)) for k, vs in groups(ps).items()],
        "lost",
    ),
    "map_groups, sorted": Verb(
        lambda f: f.map_groups(lambda k, vs: [(k, weigh(vs))], sort_by=operator.neg),
        lambda ps: [(k, weigh(sorted(vs, reverse=True))) for k, vs in groups(ps).items()],
        "lost",
    ),
    "distinct": Verb(lambda f: f.distinct(), set, "lost"),
    "distinct by key": Verb(
        lambda f: f.distinct(lambda p: p[0]),
        lambda ps: first_of_each(ps, lambda p: p[0]),
        "lost",
        needs_order=True,
    ),
    **{f"join, {how}": join(how) for how in ["inner", "left", "right", "outer", "semi", "anti"]},
    "join with itself": Verb(
        with_own_counts,
        lambda ps: [(k, v * len(vs)) for k, vs in groups(ps).items() for v in vs],
        "lost",
    ),
    "cogroup": then(
        lambda f: f.cogroup(fm.from_iterable(OTHER)),
        lambda ps: [
            (k, (groups(ps).get(k, []), groups(OTHER).get(k, []))) for k in dict([*ps, *OTHER])
        ],
        lambda sides: weigh(map(sum, sides)),
    ),
    "sort_by": Verb(
        lambda f: f.sort_by(total_order), lambda ps: sorted(ps, key=total_order), "made"
    ),
    "sort_by, with ties": Verb(
        lambda f: f.sort_by(lambda p: p[1] % 7),
        lambda ps: sorted(ps, key=lambda p: p[1] % 7),
        needs_order=True,
    ),
    "sort_by, reversed": Verb(
        lambda f: f.sort_by(lambda p: p[1] // 9, reverse=True),
        lambda ps: sorted(ps, key=lambda p: p[1] // 9, reverse=True),
        needs_order=True,
    ),
    "limit": Verb(lambda f: f.limit(25), lambda ps: itertools.islice(ps, 25), needs_order=True),
    "union": Verb(lambda f: f.union(fm.from_iterable(OTHER), f), lambda ps: [*ps, *OTHER, *ps]),
    "cache": Verb(lambda f: f.cache(), list),
    "through": Verb(
        lambda f: f.through(Sums()),
        lambda ps: [(k, sum(vs)) for k, vs in groups(ps).items()],
        "lost",
    ),
    "through, passing on": Verb(lambda f: f.through(fm.Job()), list, "lost"),
}


def chain(names, flow, records):
    """The flow after these verbs, the records that it must give, and whether in that order."""
    ordered = True
    for verb in map(VERBS.get, names):
        for step in [VERBS["sort_by"], verb] if verb.needs_order and not ordered else [verb]:
            flow, records = step.flow(flow), list(step.plain(records))
            ordered = {"kept": ordered, "lost": False, "made": True}[step.order]
    return flow, records, ordered
