"""Sentinels keep their identity along every route that a record takes. Needs markers.py."""

import dataclasses

import markers

import flowmr as fm


class _Missing:
    __slots__ = ()

    def __bool__(self):
        return False


class Named:
    def __init__(self, name):
        self.name = name


class Single:
    def __new__(cls):
        if "instance" not in vars(cls):
            cls.instance = super().__new__(cls)
        return cls.instance

    def __reduce__(self):
        return "SINGLE"


class Box:
    pass


@dataclasses.dataclass(frozen=True)
class Cell:
    value: object


PLAIN, OWN, END, SINGLE = object(), _Missing(), Named("end"), Single()
UNCAPTURED = object()
NUMBERS = fm.from_iterable(range(40))


def check(marks, find):
    """`marks()` gives a dict of sentinels, and `find` gives the key of one by identity."""
    names = sorted(marks())
    marked = NUMBERS.flat_map(lambda n: [((name, n % 4), marks()[name]) for name in names])

    def is_right(pair):
        return find(pair[1]) == pair[0][0]

    def count_right(flow):
        return flow.filter(is_right).count() / len(names)

    assert count_right(marked) == sum(map(is_right, marked.collect())) / len(names) == 40
    assert count_right(marked.reduce_by_key(lambda a, b: a if a is b else 0)) == 4
    assert dict(marked.values().frequencies().collect()) == dict.fromkeys(marks().values(), 40)
    cached = marked.map_values(lambda mark: {mark: Cell(mark)}).cache()
    for _ in range(2):
        assert count_right(cached.map(lambda p: (p[0], p[1][marks()[p[0][0]]].value))) == 40
    table = fm.from_iterable([((name, 1), [[mark]]) for name, mark in marks().items()])
    assert count_right(marked.join(table).map_values(lambda both: both[1][0][0])) == 10
    with fm.options(memory="4MB"):
        padded = marked.map(lambda p: ((p[1], p[0]), (p[1], str(p[0]).ljust(30_000))))
        rows = padded.group_by_key().flat_map(lambda g: [(g[0][1], mark) for mark, _ in g[1]])
        assert count_right(rows) == 40
        assert fm.last_run().spilled_bytes


def check_every_kind():
    kinds = dict(enumerate((PLAIN, OWN, END, SINGLE, object(), markers.OWN, dataclasses.MISSING)))

    def marks():
        return kinds | {-1: markers.PLAIN}

    def find(value):
        found = (name for name, mark in kinds.items() if mark is value)
        return -1 if markers.is_plain(value) else next(found, None)

    check(marks, find)


def check_globals():
    marked = NUMBERS.map(lambda n: PLAIN if n % 2 else n)
    assert marked.filter(lambda value: value is PLAIN).count() == 20
    assert marked.filter(lambda value: value is not OWN and value != PLAIN).count() == 20
    assert fm.from_iterable([UNCAPTURED]).collect()[0] is UNCAPTURED

    box = Box()

    def remember(n):
        box.last = n

    NUMBERS.map(remember).collect()
    assert not vars(box)
    for END.name in ("a", "b"):
        assert NUMBERS.map(lambda _: END.name).take(1) == [END.name]


if __name__ == "__main__":
    fm.configure(parallelism=2)
    for options in ({"engine": "inline"}, {}):
        with fm.options(**options):
            check_globals()
    with fm.options(engine="local"):
        check_every_kind()
        check_globals()
    print("checked")
