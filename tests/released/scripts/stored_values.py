"""What users keep for themselves: pickles, and output directories.

stored_values.py save    writes them in the current directory
stored_values.py load    prints what each one gives when it is opened and used
"""

import dataclasses
import json
import pickle
import pkgutil
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import cloudpickle

import flowmr as fm

ERRORS = [name for name in fm.__all__ if name.endswith("Error")]
VERBS = [name for name in dir(fm.Flow) if not name.startswith("_") and name != "aio"]
ROWS = [
    {
        "n": n,
        "int": n % 2,
        "digits": f"0{n % 2}" if n else "7",
        "text": ["a/b=c", None, "é %", ""][n],
        "float": n % 2 / 2,
        "bool": n < 2,
        "date": date(2024, 1, 1 + n % 2),
        "time": datetime(2024, 1, 1, n % 2, tzinfo=UTC),
        "decimal": Decimal(f"1.{n % 2}0"),
    }
    for n in range(4)
]
PARTITION_COLUMNS = list(ROWS[0])[1:]

# With `fm` beside it in a function, cloudpickle takes this name for a module of flowmr's.
settings = SimpleNamespace(factor=3)
offset = fm.resource(lambda: 7)


def scale(n):
    fm.increment("scaled")
    return n * settings.factor + offset.get()


class Doubling(fm.Job):
    async def map(self, inbox: fm.Inbox[int], out: fm.Outbox[tuple]):
        async for n in inbox:
            fm.increment("doubled")
            await out.send((n, 2 * n))


class Rejected(fm.StepError):
    pass


def error_of(action):
    try:
        action()
    except fm.FlowError as error:
        return error
    raise AssertionError("it did not fail")


def make_stats():
    fm.from_iterable("aba").map(lambda c: fm.increment(c) or c).frequencies().collect()
    return fm.last_run()


def make_pickles():
    """Each value's name, and its pickle."""
    plain = {
        "window": fm.Window(0, 60),
        "window of datetimes": fm.Window(datetime(2024, 1, 1), datetime(2024, 1, 2)),
        "stats": make_stats(),
        "dead letter": fm.dead_letter("dead.jsonl"),
        "resource": fm.resource(list),
        "job": fm.Job(),
        "raised StepError": error_of(fm.from_iterable(["x"]).map(int).count),
        "raised InputError": error_of(fm.read_text("absent").count),
        "methods": [fm.Job.reduce, fm.Inbox.batches, fm.Outbox.send, fm.Inbox[int]],
        "verbs": [getattr(fm.Flow, name) for name in VERBS],
        "public names": [getattr(fm, name) for name in fm.__all__],
    }
    plain |= {name: getattr(fm, name)("message") for name in ERRORS}
    by_value = {"function": scale, "job subclass": Doubling(), "error subclass": Rejected("no")}
    return {name: pickle.dumps(value) for name, value in plain.items()} | {
        name: cloudpickle.dumps(value) for name, value in by_value.items()
    }


def run(flow):
    return [sorted(flow.collect()), fm.last_run().counters]


def use(name, value):
    """Plain data that shows what a loaded value holds, or does."""
    numbers = fm.from_iterable(range(3))
    if isinstance(value, fm.Window):
        return run(fm.from_iterable([value, fm.Window(*value)]).frequencies().map(repr))
    if isinstance(value, fm.FlowError):
        kinds = [each for each in ERRORS if isinstance(value, getattr(fm, each))]
        details = "path", "line", "step", "record", "traceback"
        return [type(value).__name__, kinds, str(value), [getattr(value, d, "-") for d in details]]
    if isinstance(value, fm.Stats):
        # These read every field, and so fail if a later one has no default.
        assert repr(value) and value == dataclasses.replace(value)
        return value.to_dict()
    if isinstance(value, fm.Job):
        return run((numbers.key_by(str) if name == "job" else numbers).through(value))
    if name == "function":
        return run(numbers.map(value))
    if name == "resource":
        return run(numbers.map(lambda _: value.get()))
    if name == "dead letter":
        count = fm.from_iterable(["x", "1"]).map(int, on_error=value).count()
        return [count, json.loads(Path("dead.jsonl").read_text())["record"]]
    if name == "public names":
        return [each.__name__ for each in value if getattr(fm, each.__name__) is each]
    if name == "verbs":
        return [each.__name__ for each in value if getattr(fm.Flow, each.__name__) is each]
    assert value == [fm.Job.reduce, fm.Inbox.batches, fm.Outbox.send, fm.Inbox[int]]
    return len(value)


def write_outputs():
    rows = fm.from_iterable(ROWS)
    for column in PARTITION_COLUMNS:
        rows.write_parquet(f"parquet-{column}/", partition_by=column)
    rows.write_parquet("parquet-all/", partition_by=PARTITION_COLUMNS)
    rows.write_parquet("parquet/")
    rows.write_csv("csv/", partition_by=["int", "text"])
    rows.write_jsonl("jsonl.gz/", partition_by="date")
    rows.map(lambda row: {"line": row["n"], "int": row["int"]}).write_text(
        "text/", partition_by="int"
    )


def read_outputs():
    flows = {str(path): fm.read_parquet(path) for path in sorted(Path().glob("parquet*"))}
    flows |= {"csv": fm.read_csv("csv"), "jsonl": fm.read_jsonl("jsonl.gz")}
    flows |= {"text": fm.read_text("text")}
    flows["filtered"] = fm.read_parquet("parquet-int").filter(lambda row: row["int"] == 1)
    return {name: sorted(map(repr, flow)) for name, flow in flows.items()}


def save():
    Path("pickles").mkdir()
    for name, data in make_pickles().items():
        Path("pickles", name).write_bytes(data)
    write_outputs()
    modules = pkgutil.walk_packages(fm.__path__, "flowmr.")
    return {"modules": [each.name for each in modules if each.name != "flowmr.__main__"]}


def load():
    paths = sorted(Path("pickles").iterdir())
    pickles = {path.name: use(path.name, pickle.loads(path.read_bytes())) for path in paths}
    return {"pickles": pickles, "outputs": read_outputs()}


if __name__ == "__main__":
    print(json.dumps({"save": save, "load": load}[sys.argv[1]]()))
