"""What the script sets in a module is seen by steps, on the engine that the argument names."""

import functools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import shop.config
from shop import config, helpers, report, store

import flowmr as fm

sys.path.append(str(Path(__file__).with_name("site-packages")))
import installed_tool

ONE = fm.from_iterable([1])


def follows(function, change, source=lambda: ONE, record=1):
    """One flow gives what plain Python does before a change, during it, and after it is undone."""
    flow = ONE.map(function)

    def run():
        found = (flow if record == 1 else source().map(function)).collect()
        assert found == [function(record)], (found, function(record))
        return found

    before = run()
    with change:
        assert run() != before
    assert run() == before


def import_inside(_):
    import shop.config as inner

    return inner.THRESHOLD


def use_unit(_):
    with helpers.unit() as unit:
        return unit


def check_values():
    patch = mock.patch.object
    follows(lambda n: n > config.THRESHOLD, patch(config, "THRESHOLD", 0))
    follows(lambda _: shop.config.THRESHOLD, patch(config, "THRESHOLD", None))
    follows(lambda _, name="THRESHOLD": getattr(config, name), patch(config, "THRESHOLD", 1))
    follows(lambda _: getattr(config, "NEW", 0), patch(config, "NEW", 1, create=True))
    follows(import_inside, patch(config, "THRESHOLD", 2))
    follows(lambda n: n + config.SETTINGS["k"], mock.patch.dict(config.SETTINGS, k=1))
    follows(lambda _: helpers.look_up("k"), mock.patch.dict(config.SETTINGS, k=2))
    follows(lambda n: str(n) in config.STOPWORDS, patch(config, "STOPWORDS", {"1"}))
    follows(lambda _: config.Config().debug, patch(config.Config, "debug", True))
    follows(lambda _: config.OPTIONS.limit, patch(config.OPTIONS, "limit", 2))
    follows(
        lambda _: (len(config.RULES), config.RULES["default"] is config.DEFAULT),
        mock.patch.dict(config.RULES, more=config.Rule(2)),
    )
    follows(report.total, patch(helpers, "RATE", 3))
    follows(report.total, patch(config, "LATE", 3))
    follows(lambda n: helpers.HANDLERS["double"](n), patch(helpers, "RATE", 4))
    follows(use_unit, patch(config, "UNIT", "km"))
    follows(lambda _: installed_tool.LIMIT, patch(installed_tool, "LIMIT", 2))
    item = helpers.Item()
    follows(str, patch(config, "UNIT", "cm"), lambda: fm.from_iterable([item]), item)
    once = lambda: fm.from_iterable(iter([item]))  # noqa: E731
    follows(lambda it: it.price(), patch(helpers, "RATE", 5), once, item)


def check_patches():
    real = helpers.fetch
    follows(helpers.describe, mock.patch("shop.helpers.fetch", lambda n: "fake"))
    follows(helpers.describe, mock.patch("shop.helpers.fetch", return_value="mock"))
    follows(helpers.describe, mock.patch("shop.helpers.fetch", autospec=True, side_effect=str))
    wrapper = functools.wraps(real)(lambda n: real(n) + "!")
    follows(helpers.describe, mock.patch("shop.helpers.fetch", wrapper))
    follows(helpers.describe, mock.patch("time.process_time", return_value=-1))
    follows(lambda _: helpers.Item().price(), mock.patch("shop.helpers.Item.price", lambda _: 0))
    chained = {"return_value.price.return_value": 7}
    follows(lambda _: helpers.Item().price(), mock.patch("shop.helpers.Item", **chained))


def check_registries():
    helpers.init(2)

    @helpers.register
    def triple(n):
        return helpers.scale(3 * n)

    helpers.show.register(int, lambda n: "int")
    flow = ONE.map(lambda n: (helpers.HANDLERS["triple"](n), helpers.show(n), helpers.RNG.random()))
    first, second = flow.collect() + flow.collect()
    assert first[:2] == second[:2] == (6, "int")
    assert first != second
    # A function's own globals are copied when its verb is called.
    earlier = ONE.map(helpers.scale)
    helpers.init(3)
    assert earlier.map(lambda n: (n, helpers.RATE)).collect() == [(2, 3)]


def check_own_state():
    for _ in range(2):
        assert ONE.map(lambda _: store.query()).collect() == [store.query()]
    assert ONE.map(lambda n: n or store.REQUEST).collect() == [1]
    assert ONE.map(lambda _: store.OUTPUT.startswith(str(os.getpid()))).collect() == [True]
    follows(lambda _: store.OUTPUT == "all.txt", mock.patch.object(store, "OUTPUT", "all.txt"))
    cached = ONE.map(lambda _: helpers.read_limit())
    assert cached.collect() == cached.collect()
    with mock.patch.object(config, "THRESHOLD", 0):
        helpers.read_limit.cache_clear()
        assert cached.collect()[0][0] == 0
    calls = ONE.map(lambda _: store.count_calls())
    assert max(calls.collect()[0] for _ in range(4)) > 1
    follows(lambda n: store.TABLE[n], mock.patch.dict(store.TABLE, {1: 0}))
    large = ONE.map(lambda _: store.MODEL.rows[5][-1])
    large.collect()
    pickled = store.Counted.pickled
    large.collect()
    assert store.Counted.pickled == pickled <= 1
    store.MODEL.rows[5].append("changed")
    assert large.collect() == ["changed"]


def check_runs_at_once():
    flow = fm.from_iterable(range(100_000)).map(lambda _: config.THRESHOLD)
    with mock.patch.object(config, "THRESHOLD", 1):
        first = iter(flow)
        seen = {next(first)}
    with ThreadPoolExecutor() as threads:
        assert threads.submit(flow.take, 1).result() == [10]
    assert seen | set(first) == {1}


if __name__ == "__main__":
    fm.configure(engine=sys.argv[1], parallelism=1, chunk_size="4KB")
    check_values()
    check_patches()
    check_registries()
    check_own_state()
    if sys.argv[1] == "local":
        check_runs_at_once()
    print("checked")
