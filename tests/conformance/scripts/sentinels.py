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


def check(mark, is_mark):
    marked = NUMBERS.map(lambda n: (n % 4, mark() if n % 2 else n))
    assert marked.filter(lambda pair: is_mark(pair[1])).count() == 20
    assert sum(value is mark() for _, value in marked.collect()) == 20
    assert marked.group_by_key().map_values(lambda v: sum(map(is_mark, v))).values().sum() == 20
    kept = marked.reduce_by_key(lambda a, b: a if is_mark(a) and is_mark(b) else 0)
    assert dict(kept.collect()) == {0: 0, 1: mark(), 2: 0, 3: mark()}
    assert dict(marked.values().frequencies().collect())[mark()] == 20
    cached = marked.map(lambda pair: {pair[1]: Cell(pair[1])}).cache()
    for _ in range(2):
        assert cached.filter(lambda row: mark() in row and is_mark(row[mark()].value)).count() == 20
    table = fm.from_iterable([(1, [[mark()]])])
    assert marked.join(table).filter(lambda pair: is_mark(pair[1][1][0][0])).count() == 10


def check_every_kind():
    for mark in (PLAIN, OWN, END, SINGLE, object(), markers.OWN, dataclasses.MISSING):
        check(lambda mark=mark: mark, lambda value, default=mark: value is default)
    check(lambda: markers.PLAIN, markers.is_plain)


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
