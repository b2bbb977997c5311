"""Classes as scripts define them. Each probe must give in a worker what it gives here."""

import abc
import dataclasses
import datetime
import enum
import functools
import re
import threading
import typing
import weakref
from collections import namedtuple
from decimal import Decimal

import attrs
import pydantic

PROBES = {}


def probe(function):
    PROBES[function.__name__] = function


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return type(error).__name__


class Access(enum.Flag):
    NONE = 0
    READ = 1
    WRITE = 2
    BOTH = 3
    RUN = 8

    def is_risky(self):
        return self in RISKY


RISKY = {Access.WRITE | Access.RUN}


class Bits(enum.IntFlag, boundary=enum.STRICT):
    HIGH = 4
    LOW = 1


@probe
def flags():
    names = [Access(n).name for n in (0, 1, 3, 9)]
    return names, Access.NONE, ~Access.READ, Access(10).is_risky(), outcome(Bits, 2), list(Bits(5))


class Colour(enum.StrEnum):
    GREY = "grey"
    GRAY = "grey"
    RED = enum.auto()

    @classmethod
    def _missing_(cls, value):
        return cls.__members__.get(value.upper())


class Planet(enum.Enum):
    EARTH = (5.9, 6.3)
    MARS = (0.6, 3.3)

    def __init__(self, mass, radius):
        self.mass, self.radius = mass, radius

    @enum.property
    def density(self):
        return self.mass / self.radius**3


class Status(int, enum.Enum):
    def __new__(cls, code, phrase):
        member = int.__new__(cls, code)
        member._value_, member.phrase = code, phrase
        return member

    OK = 200, "fine"
    GONE = 410, "gone"


class Holiday(datetime.date, enum.Enum):
    NEW_YEAR = 2024, 1, 1


class Rate(Decimal, enum.Enum):
    LOW = "0.05"


class Shelf(enum.Enum):
    TOP = [1]  # noqa: RUF012
    value = 2


@probe
def enums():
    aliases = Colour.GRAY is Colour.GREY, list(Colour.__members__), list(Colour), Colour("Gray")
    mixed = Status(410).phrase, Status.OK + 1, Holiday.NEW_YEAR.year, Rate.LOW * 2, Rate.LOW
    fixed = outcome(setattr, Colour, "RED", 1), Shelf([1]), Shelf.value.value
    return aliases, mixed, fixed, Planet.MARS.density, Planet.EARTH, Status.GONE


@functools.singledispatch
def kind_of(value):
    return "other"


@kind_of.register
def _(value: list):
    return [kind_of(each) for each in value]


class Text:
    WORD = re.compile(r"\w+")
    lock, again, local = threading.Lock(), threading.RLock(), threading.local()

    def __init__(self, text):
        self.text = text

    @functools.cached_property
    def words(self):
        with self.lock, self.again:
            self.local.last = self.WORD.findall(self.text)
        return self.local.last

    @functools.lru_cache(maxsize=2)  # noqa: B019
    def count(self, word):
        return self.words.count(word)

    @staticmethod
    @functools.cache
    def double(n):
        return 2 * n

    @functools.singledispatchmethod
    def find(self, what):
        return None

    @find.register
    def _(self, what: int):
        return self.words[what]

    count_a = functools.partialmethod(count, "a")

    def __eq__(self, other):
        return vars(self) == vars(other)

    def __hash__(self):
        return hash(self.text)


@probe
def caches_and_dispatch():
    text = Text("a b a")
    return text.count_a(), Text.double(2), text.find(1), text.find("b"), kind_of([1, []]), text


@functools.total_ordering
class Version:
    __slots__ = ("__number", "__weakref__")

    def __init__(self, number):
        self.__number = number

    def __eq__(self, other):
        return self.__number == other.__number

    def __lt__(self, other):
        return self.__number < other.__number


@probe
def slots():
    one = Version(1)
    return one, one >= Version(2), outcome(setattr, one, "x", 1), Version.__qualname__


class Plugin:
    by_name, order = {}, []

    def __init_subclass__(cls, *, name):
        Plugin.by_name[name] = cls
        Plugin.order.append(cls.rank)


class Csv(Plugin, name="csv"):
    rank = 1


class Tsv(Csv, name="tsv"):
    rank = 2


class Counted(type):
    made = []  # noqa: RUF012

    def __new__(cls, name, bases, namespace, *, unit):
        cls.made.append(namespace["size"])
        return super().__new__(cls, name, bases, {**namespace, "unit": unit})

    def __setattr__(cls, name, value):
        raise AttributeError(name)

    def __len__(cls):
        return 0


class Metre(metaclass=Counted, unit="m"):
    size = 1


@probe
def hooks():
    registry = Tsv.rank, Plugin.by_name, Plugin.order
    return registry, Metre.unit, Counted.made, outcome(setattr, Metre, "size", 2), len(Metre)


T, P = typing.TypeVar("T"), typing.ParamSpec("P")
UserId = typing.NewType("UserId", int)


class Shape(abc.ABC):
    @property
    @abc.abstractmethod
    def area(self): ...


Shape.register(range)


class Square(Shape, typing.Generic[T, P]):
    area = 4


@typing.runtime_checkable
class HasArea(typing.Protocol):
    area: int


class Base(typing.TypedDict):
    id: UserId


class Row(Base, total=False):
    note: str


class Point(typing.NamedTuple):
    x: int
    y: int = 0

    def is_origin(self):
        return self in ORIGINS


ORIGINS = {Point(0)}
Pair = namedtuple("Pair", "a b", defaults=[1])


@probe
def typed():
    checks = outcome(Shape), isinstance(range(1), Shape), isinstance(Square[int, ...](), HasArea)
    keys = Row.__required_keys__, Row.__optional_keys__, Row(id=UserId(1))
    return checks, isinstance(1, HasArea), outcome(HasArea), keys, Point(0).is_origin(), Pair(0)


@dataclasses.dataclass(frozen=True, slots=True, order=True)
class Order:
    id: int
    tags: tuple = dataclasses.field(default_factory=tuple)
    _: dataclasses.KW_ONLY
    rush: bool = False
    limit: typing.ClassVar[int] = 3

    def is_known(self):
        return self in KNOWN


KNOWN = {Order(1)}


@probe
def data_classes():
    order = dataclasses.replace(Order(1), rush=True)
    required = [each.default is dataclasses.MISSING for each in dataclasses.fields(Order)]
    return order, dataclasses.asdict(order), required, outcome(Order, 1, (), 1), Order(1).is_known()


class Positive:
    def __set_name__(self, owner, name):
        self.name, self.values = name, weakref.WeakKeyDictionary()

    def __get__(self, instance, owner):
        return self.values[instance]

    def __set__(self, instance, value):
        if value <= 0:
            raise ValueError(self.name)
        self.values[instance] = value


class Item:
    price = Positive()

    def __init__(self, price):
        self.price = price


@probe
def descriptors():
    return Item(3).price, outcome(Item, 0)


class Rejected(Exception):
    def __init__(self, row, *, why):
        super().__init__(f"row {row}: {why}")
        self.row = row

    def __eq__(self, other):
        return (self.args, self.row) == (other.args, other.row)


class Gone(FileNotFoundError):
    def __init__(self, path):
        super().__init__(2, "gone", path)

    def __eq__(self, other):
        return (str(self), self.errno, self.filename) == (str(other), other.errno, other.filename)


@probe
def exceptions():
    return Rejected(3, why="short"), Gone("a.txt")


class User(pydantic.BaseModel):
    name: str
    colour: Colour = Colour.RED
    tags: list[str] = pydantic.Field(default_factory=list)
    _seen: int = pydantic.PrivateAttr(0)

    @pydantic.field_validator("name")
    @classmethod
    def trim(cls, name):
        return name.strip()


@attrs.define
class Line:
    count: int = attrs.field(converter=int, validator=attrs.validators.gt(0))
    notes: list = attrs.Factory(list)


@probe
def models():
    user, line = User(name=" a ", colour="grey"), attrs.evolve(Line("1"), count=2)
    return user, user.model_dump_json(), outcome(User), line, attrs.asdict(line), outcome(Line, 0)


if __name__ == "__main__":
    import flowmr as fm

    for name, function in PROBES.items():
        expected = function()
        for engine in ("local", "local", "inline"):
            with fm.options(engine=engine, parallelism=1):
                (found,) = fm.from_iterable([0]).map(lambda _, run=function: run()).collect()
            assert found == expected, (name, engine, found, expected)
        print(name)
