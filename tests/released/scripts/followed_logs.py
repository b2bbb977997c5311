"""Flows that catch up with a growing log, each with a checkpoint. Prints all that each has given.

A line of the log is a time in seconds and a name.
"""

import dataclasses
import json
import operator
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import flowmr as fm


@dataclasses.dataclass(frozen=True)
class Seen:
    count: int


def parse(line):
    fm.increment("lines")
    with open(f"calls-{os.environ['INSTALL']}", "a") as file:
        print(line, file=file)
    second, name = line.split()
    return name, int(second)


def number(state, _):
    state = Seen(state.count + 1 if isinstance(state, Seen) else 1)
    return state, state.count


def connect():
    connection = sqlite3.connect("out.db")
    connection.execute("CREATE TABLE IF NOT EXISTS t (line)")
    return connection


def events():
    return fm.follow("app.log", idle_timeout=0.2).map(parse)


def minutes():
    return events().window(60, time=lambda second: second)


FLOWS = {
    "lines": events,
    "state": lambda: events().map_with_state(number),
    "counts": lambda: minutes().count_by_key(),
    "groups": lambda: minutes().group_by_key().map_values(sorted),
    "distinct": lambda: minutes().keys().distinct(),
    "state in windows": lambda: minutes().map_with_state(number).reduce_by_key(max),
    "two keyed verbs": lambda: (
        minutes().count_by_key().map(lambda p: (p[0][1], p[1])).reduce_by_key(lambda a, b: a + b)
    ),
    "sliding": lambda: (
        events().window(60, time=abs, every=20, lateness=15).reduce_by_key(operator.add)
    ),
    "datetimes": lambda: (
        events()
        .window(timedelta(minutes=1), time=lambda second: datetime.fromtimestamp(second, UTC))
        .aggregate_by_key(list, lambda seen, n: [*seen, n], operator.add)
        .map_values(sorted)
    ),
}


def to_directory(flow, name):
    flow.map(repr).write_text(f"{name}/")
    lines = []
    for part in os.listdir(name):
        with open(f"{name}/{part}") as file:
            lines += file.read().splitlines()
    return lines


def to_table(flow, _):
    flow.map(lambda record: (repr(record),)).write_database(connect, "t")
    with closing(connect()) as connection:
        return [line for (line,) in connection.execute("SELECT line FROM t")]


def to_loop(flow, name):
    with open(name, "a+") as file:
        file.writelines(f"{record!r}\n" for record in flow)
        file.seek(0)
        return file.read().splitlines()


if __name__ == "__main__":
    jobs = [(name, flow, to_directory) for name, flow in FLOWS.items()]
    jobs += [("table", FLOWS["counts"], to_table), ("loop", FLOWS["counts"], to_loop)]
    outcomes = {}
    for name, flow, action in jobs:
        with fm.options(checkpoint=f"progress/{name}"):
            records = sorted(action(flow(), name))
        stats = fm.last_run()
        outcomes[name] = {"records": records, "counters": stats.counters, "late": stats.late}
    print(json.dumps(outcomes))
