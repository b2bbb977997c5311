"""A struct is built as the same dataclass would be."""

from dataclasses import astuple, dataclass, field, replace

import pytest

from flowmr.structs import struct


def define(decorator):
    @decorator
    class Base:
        first: int
        tag: str = field(default="none", kw_only=True)

    @decorator
    class Derived(Base):
        second: int = 2
        items: list = field(default_factory=list)
        seen: list = field(default_factory=list, init=False)
        total: int = field(default=0, init=False)

        def __post_init__(self):
            self.total += self.first + self.second

    return Derived


@pytest.mark.parametrize("slots", [False, True])
@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [((1,), {}), ((1, 5, [3]), {"tag": "x"}), ((), {"second": 7, "first": 1, "items": None})],
)
def test_fields_get_the_values_that_a_dataclass_gives_them(slots, arguments, keywords):
    ours, theirs = define(struct(slots=slots)), define(dataclass(slots=slots))
    assert astuple(ours(*arguments, **keywords)) == astuple(theirs(*arguments, **keywords))
    assert ours(1).items is not ours(1).items
    assert replace(ours(1), second=4) == ours(1, 4)
    assert ours.__match_args__ == theirs.__match_args__


def test_classes_of_one_shape_keep_their_own_names_and_defaults():
    @struct()
    class Left:
        a: int = 1

    @struct()
    class Right:
        b: int = 2

    assert (vars(Left()), vars(Right()), vars(Right(b=3))) == ({"a": 1}, {"b": 2}, {"b": 3})


def test_a_missing_argument_is_named():
    with pytest.raises(TypeError, match=r"Derived.__init__\(\) missing .* 'first'"):
        define(struct())()
