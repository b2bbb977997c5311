import gzip
import os
import tracemalloc

import pytest
from support.sources import batches, origins, read, splits

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.formats.text.reader import TextSource
from flowmr.io.files.compression import compress
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

pytestmark = pytest.mark.usefixtures("put")

LINES = ["漢字 😀", "", "a\rb", "\ufeffkept", "x\u2028y\x0cz", "last"]
LATIN = ["café crème", "naïve", "", "señor €"]


@pytest.mark.parametrize("settings", [{}, {"load": True}, {"native": False}])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_lines_do_not_depend_on_where_chunks_end(put, name, settings):
    text = "\ufeff" + "\r\n".join(LINES)
    source = TextSource(put(name, compress(text.encode(), name[5:])))
    for chunk_size in range(1, 65):
        assert read(source, chunk_size=chunk_size, **settings) == LINES


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "gb18030"])
@pytest.mark.parametrize("chunk_size", [1, 7, 1000])
def test_another_encoding_gives_the_lines_of_its_utf8_twin(put, encoding, chunk_size):
    name = put("a.txt", "\r\n".join(LATIN).encode(encoding))
    assert read(TextSource(name, encoding=encoding), chunk_size=chunk_size) == LATIN


@pytest.mark.parametrize("chunk_size", [1, 1000])
@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (b"one\ntwo\ncaf\xe9\n", "utf-8-sig"),
        (b"one\ntwo\ncaf\x81\n", "cp1252"),
        ("one\ntwo\nx\ud800y\n".encode("utf-16", "surrogatepass"), "utf-16"),
    ],
)
def test_a_bad_byte_is_an_error_after_the_lines_above_it(put, content, encoding, chunk_size):
    source, seen = TextSource(put("a.txt", content), encoding=encoding), []
    with pytest.raises(InputError, match="encoding=") as caught:
        for batch in batches(source, chunk_size=chunk_size):
            seen += batch.objects()
    assert (seen, caught.value.path, caught.value.line) == (["one", "two"], "a.txt", 3)


def test_errors_and_encoding_mean_what_they_do_in_open(put):
    name = put("a.txt", b"\xef\xbb\xbfa\xff\n")
    assert read(TextSource(name, errors="replace")) == ["a\ufffd"]
    assert read(TextSource(name, encoding="utf-8", errors="surrogateescape")) == ["\ufeffa\udcff"]
    for wrong in {"encoding": "utf-9"}, {"encoding": "hex"}, {"errors": "shrug"}:
        with pytest.raises(ConfigError):
            TextSource(name, **wrong)


@pytest.mark.parametrize("chunk_size", [1, 5, 1000])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_cr_line_ends_are_refused_but_a_line_may_hold_a_cr(put, encoding, name, chunk_size):
    def lines(text):
        source = TextSource(put(name, compress(text.encode(encoding), name[5:])), encoding=encoding)
        return read(source, chunk_size=chunk_size)

    for text in "one\rtwo\r", "one\rtwo", "one\r":
        with pytest.raises(InputError, match=r"a\.txt.*lone CR"):
            lines(text)
    assert lines("10%\r99%\n") == ["10%\r99%"]
    assert lines("one\n10%\r99%") == ["one", "10%\r99%"]
    assert lines("one") == ["one"]


def test_a_line_far_longer_than_a_chunk_is_one_record(put):
    lines = ["a", "b" * 700_000, "c"]
    assert read(TextSource(put("a.txt", "\n".join(lines))), chunk_size=1000) == lines


@pytest.mark.parametrize("chunk_size", [1000, 1 << 30])
@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_record_past_the_limit_is_refused_in_bounded_memory(put, small_limit, name, chunk_size):
    source = TextSource(put(name, compress(b"one\n" + b"x" * (12 << 20), name[5:])))
    tracemalloc.start()
    with pytest.raises(InputError, match="longer than the limit") as caught:
        read(source, chunk_size=chunk_size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert caught.value.line == 2
    assert peak < 6 << 20


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_a_compressed_file_gives_every_line_or_an_error(put, suffix):
    whole = compress(b"the same line\n" * 10_000, suffix)
    assert read(TextSource(put("a" + suffix, whole * 2))) == ["the same line"] * 20_000
    assert read(TextSource(put("empty" + suffix, b""))) == []
    with pytest.raises(InputError, match="cut short"):
        read(TextSource(put("short" + suffix, whole[:-5])))
    with pytest.raises(InputError, match="rename it"):
        read(TextSource(put("plain" + suffix, "this is not compressed at all\n")))


@pytest.mark.parametrize("chunk_size", [3, 1000])
def test_origins_give_file_and_line(put, chunk_size):
    names = [put("a.txt", "x\n\ny\nz"), put("b.gz", gzip.compress(b"p\nq\n"))]
    expected = [("a.txt", 1), ("a.txt", 2), ("a.txt", 3), ("a.txt", 4), ("b.gz", 1), ("b.gz", 2)]
    assert origins(TextSource(names), chunk_size=chunk_size) == expected


@pytest.mark.parametrize("native", [True, False])
def test_with_path_gives_pairs(put, native):
    put("d/a.txt", "x\ny\n")
    pairs = read(TextSource("d/*.txt", with_path=True), native=native)
    assert pairs == [("d/a.txt", "x"), ("d/a.txt", "y")]


def test_a_small_file_is_shared_and_small_files_are_bundled(put):
    source = TextSource(put("few.txt", "x\n" * 8))
    assert len(list(splits(source, source.open(Options(mappers=2)).first_split_size))) == 8
    for number in range(300):
        put(f"many/{number}.txt", f"{number}\n" * (number % 2))
    assert len(list(splits(TextSource("many")))) == 2
    assert read(TextSource("many")) == [str(number) for number in range(1, 300, 2)]


def test_a_later_pass_goes_on_from_any_position(put):
    put("d/a.txt", "\ufeff1\n2\n3\n")
    put("d/b.gz", gzip.compress(b"4\n5\n6"))
    put("d/c.txt", "7\n")
    source, options = TextSource("d"), Options(chunk_size=2, checkpoint="saved")

    def rest(cursor):
        found = iter(lambda: cursor.take(2), None)
        parts = (batch for split in found for batch in split.batches(Context(options), Pushdown()))
        return [(batch.objects(), batch.origin(0)) for batch in parts]

    everything = rest(source.open(options))
    assert len(everything) == 7
    first = source.open(options)
    for done in range(8):
        second = source.open(options)
        second.seek(first.position())
        assert rest(second) == everything[done:]
        first.take(2)


def test_a_changed_file_is_noticed(put):
    source = TextSource(put("a.txt", "one\ntwo\n"))
    cursor = source.open(Options())
    split = cursor.take(100)
    os.truncate("a.txt", 4)
    assert source.open(Options()).identity() != cursor.identity()
    with pytest.raises(InputError, match="became shorter"):
        list(split.batches(Context(Options()), Pushdown()))
