"""Read by mypy, never run. Under `--strict`, an ignore that silences nothing is an error too."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from typing import Any, assert_type

import flowmr as fm


async def fetch(url: str) -> bytes:
    return url.encode()


async def letters(word: str) -> AsyncIterator[str]:
    yield word[0]


def add(a: float, b: float) -> float:
    return a + b


def longest(word: str, lengths: Iterator[int]) -> Iterator[float]:
    yield max(lengths)


lines = assert_type(fm.read_text("books/"), fm.Flow[str])
words = assert_type(lines.flat_map(lambda line: line.split(" ")), fm.Flow[str])
ones = assert_type(words.map(lambda word: (word, 1)), fm.Flow[tuple[str, int]])
counts = assert_type(ones.reduce_by_key(lambda a, b: a + b), fm.Flow[tuple[str, int]])
shares = assert_type(counts.map_values(lambda n: n / 100), fm.Flow[tuple[str, float]])

assert_type(fm.read_text("books/", with_path=True), fm.Flow[tuple[str, str]])
assert_type(fm.read_csv("a.csv"), fm.Flow[dict[str, Any]])
assert_type(fm.read_csv("a.csv", with_path=True, quote=None), fm.Flow[tuple[str, dict[str, Any]]])
assert_type(fm.read_parquet("a/", with_path=True), fm.Flow[tuple[str, dict[str, Any]]])
assert_type(fm.read_json("a/", with_path=True, partitions=True), fm.Flow[tuple[str, Any]])
assert_type(fm.follow("a.log", with_path=True), fm.Flow[tuple[str, str]])
assert_type(fm.read_files("pictures/").values(), fm.Flow[bytes])
assert_type(fm.from_iterable(letters("a")), fm.Flow[str])
assert_type(words.map(fetch), fm.Flow[bytes])
assert_type(words.flat_map(letters), fm.Flow[str])
assert_type(words.filter(str.isalpha).distinct().sample(0.5).cache().limit(3), fm.Flow[str])
assert_type(words.key_by(len).group_by_key(), fm.Flow[tuple[int, list[str]]])
assert_type(words.frequencies().sort_by(lambda pair: pair[1]).keys(), fm.Flow[str])
assert_type(words.union(fm.from_iterable([1])), fm.Flow[str | int])
assert_type(shares.count_by_key(), fm.Flow[tuple[str, int]])
assert_type(counts.map_groups(longest), fm.Flow[float])
assert_type(counts.join(shares), fm.Flow[tuple[str, tuple[int, float]]])
assert_type(counts.join(shares, how="left"), fm.Flow[tuple[str, tuple[int, float | None]]])
assert_type(counts.join(shares, how="anti"), fm.Flow[tuple[str, int]])
assert_type(counts.cogroup(shares), fm.Flow[tuple[str, tuple[list[int], list[float]]]])
assert_type(
    counts.aggregate_by_key(float, add, add),
    fm.Flow[tuple[str, float]],
)
assert_type(counts.top(10, key=lambda pair: pair[1]), list[tuple[str, int]])
assert_type(counts.values().sum(), int)
assert_type(list(words), list[str])
assert_type(fm.resource(lambda: sqlite3.connect("db")).get(), sqlite3.Connection)


async def awaiting() -> None:
    assert_type(await words.aio.take(3), list[str])
    async for word in words:
        assert_type(word, str)


words.map(lambda word: word.no_such_method())  # type: ignore[attr-defined]
words.reduce_by_key(max)  # type: ignore[misc]
counts.join(shares, how="sideways")  # type: ignore[call-overload]
