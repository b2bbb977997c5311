"""`read_json` gives what `json.load` does, wherever its splits fall."""

import gzip
import json
import os
import random
from concurrent.futures import Future

import pytest
from support import json_documents as documents
from support.sources import batches, origins, read, scan, splits

import flowmr as fm
from flowmr.config.options import Options
from flowmr.errors import InputError
from flowmr.formats.json.array_reader import JsonArraySource
from flowmr.io.lines import boundaries, record_index
from flowmr.kernels._native import Vector, use_simd
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

pytestmark = pytest.mark.usefixtures("put")

# Strings that look like the ends of items, with runs of backslashes that cross a stripe.
AWKWARD = ['"},{"', "],[", "\\" * 63, "\\" * 64 + '",', 'a\\"', ",", "é" * 40]


def random_array(rng, count):
    items = [documents.spell(rng, documents.random_value(rng, depth=2)) for _ in range(count)]
    items = [json.dumps(rng.choice(AWKWARD)) if rng.random() < 0.2 else each for each in items]
    space = rng.choice(["", " ", "\n  ", "\r\n\t"])
    return f"{space}[{space}" + rng.choice([f",{space}", f"{space},"]).join(items) + f"{space}]\n"


def outcome(source, size=None, **options):
    """The records and their places, the dead letters, and the error that stopped it."""
    context, rows, error = Context(Options(**options)), [], None
    try:
        for batch in batches(source, size, context=context):
            rows += [(each, batch.origin(row).line) for row, each in enumerate(batch.objects())]
    except InputError as caught:
        error = caught.line, caught.args[0]
    return rows, [json.loads(line) for _, line in context.counters.dead_letters], error


@pytest.fixture(params=[True, False], ids=["simd", "portable"])
def both_builds(request):
    use_simd(request.param)
    yield
    use_simd(True)


def test_items_are_what_json_gives_at_any_split_size(put, both_builds):
    for rng in documents.seeds(60):
        text = random_array(rng, rng.choice([0, 1, 5, 60]))
        plain, packed = put("a.json", text), put("a.json.gz", gzip.compress(text.encode()))
        for name in plain, packed:
            size, native = rng.choice([1, 7, 100, 5000, None]), rng.random() < 0.7
            found = read(JsonArraySource(name), size, native=native, chunk_size=size or 1 << 20)
            assert repr(found) == repr(json.loads(text))


def test_a_damaged_file_is_read_only_if_json_reads_it_and_alike_by_every_route(put):
    for rng in documents.seeds(250):
        text = documents.damage(rng, random_array(rng, 6))
        name = put("a.json", text)
        rows, _, error = outcome(JsonArraySource(name), rng.choice([1, 30, None]))
        try:
            value = json.loads(text.removeprefix("\ufeff"))
        except ValueError:
            assert error
        else:
            expected = value if isinstance(value, list) else [value]
            assert repr(([row for row, _ in rows], error)) == repr((expected, None))
        source = JsonArraySource(name, on_error=fm.dead_letter("bad"))
        assert repr(outcome(source)) == repr(outcome(source, native=False))


@pytest.mark.parametrize("value", [{"a": [1, 2], "b": {}}, {}, "a,b", 2**70, None])
def test_any_other_value_is_one_record(put, value):
    name = put("a.json", "\ufeff\n" + json.dumps(value, indent=2) + "\n")
    assert read(JsonArraySource(name), 1) == [value]
    assert origins(JsonArraySource(name)) == [("a.json", 2)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_if_given_and_else_suggested(put, encoding):
    name = put("a.json", '["café", 1]'.encode(encoding))
    assert read(JsonArraySource(name, encoding=encoding)) == ["café", 1]
    with pytest.raises(InputError, match="encoding="):
        read(JsonArraySource(name))


@pytest.mark.parametrize("size", [1, None])
def test_a_file_that_is_cut_anywhere_is_said_to_be(put, size):
    items = [[1], {"é": [True, -1.5e-9, "\x01]"]}, None, 12]
    for value in items, {"a": items}:
        data = json.dumps(value, ensure_ascii=False).encode()
        for length in range(1, len(data)):
            rows, _, error = outcome(
                JsonArraySource(put("a.json", data[:length]), on_error="skip"), size
            )
            assert "cut short" in error[1], data[:length]
            assert [row for row, _ in rows] == items[: len(rows)]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (" \n", 1, "empty"),
        ("[1,\n2,\n]", 3, "comma follows the array's last item"),
        ("[1,\n,2]", 2, "comma has no item"),
        ("[\n,1]", 2, "comma has no item"),
        ("[1]\n\nend", 3, "more text follows"),
        ("[1]]", 1, "more text follows"),
        ("[1],\n[2]", 1, "more text follows"),
        ("[]\n[]\n", 2, "read_jsonl"),
        ("[1, 2]\n[3, 4]\n[5, 6]\n", 2, "read_jsonl"),
        ('{"a": 1, "b": 2}\n{"a": 3}\n{}\n', 2, "read_jsonl"),
        ('{"a": tru}\n{"a": 3}\n', 1, "read_jsonl"),
        ("1\n2\n", 2, "read_jsonl"),
        ('[{"a": 1}\n{"a": 2}]', 2, "not sure"),
        ('[{"a": "5" nail"},\n{"a": "7" pin"}, 3]', 1, "not sure"),
        ('[{"a": 1,\n{"a": 2}}, 3]', 2, "not sure"),
        ("['a,1,b']", 1, "not sure"),
        ("[0, " + "[" * 50_000 + "]" * 50_001, 1, "nested deeper"),
    ],
    ids=range(17),
)
def test_a_fault_that_may_take_other_items_with_it_is_never_skipped(put, text, line, cause):
    for size in 1, None:
        *_, error = outcome(JsonArraySource(put("a.json", text), on_error="skip"), size)
        assert error[0] == line
        assert cause in error[1]
        assert "on_error" not in error[1]


@pytest.mark.parametrize(
    "bad", [b'{"a": tru}', b"{'a': 1}", b"[1, 2,]", b"undefined", b'"\xff"', b'"\\x"', b"9" * 5000]
)
def test_an_item_with_sure_bounds_can_be_skipped(put, bad):
    name = put("a.json", b"[1,\n" + bad + b",\n2,\n" + bad + b"]")
    rows, _, error = outcome(JsonArraySource(name))
    assert (rows, error[0]) == ([(1, 1)], 2)
    assert 'on_error="skip"' in error[1]
    rows, letters, error = outcome(JsonArraySource(name, on_error=fm.dead_letter("bad")))
    assert (rows, error) == ([(1, 1), (2, 3)], None)
    text = bad.decode(errors="backslashreplace")
    assert [(each["line"], each["record"]) for each in letters] == [(2, text), (4, text)]


def test_only_the_columns_in_use_are_built_natively(put):
    name = put("a.json", json.dumps([{"a": n, "b": [n, n]} for n in range(3)], indent=1))
    assert all(isinstance(batch.records, Vector) for batch in batches(JsonArraySource(name)))
    assert read(JsonArraySource(name), columns={"a"}) == [{"a": 0}, {"a": 1}, {"a": 2}]
    assert [line for _, line in origins(JsonArraySource(name), 1)] == [2, 9, 16]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_reading_resumes_from_any_position(put, encoding):
    items = [{"n": n, "text": "],"} for n in range(30)]
    source = JsonArraySource(put("a.json", json.dumps(items).encode(encoding)), encoding=encoding)
    assert scan(source, size=50, resume=True) == items


def test_the_limit_is_on_an_item_and_not_on_a_line(put, small_limit):
    items = ["x" * 1000] * 3000
    source = JsonArraySource(put("a.json", json.dumps(items)))
    assert max(split.size for split in splits(source, 100_000)) <= 100_000
    assert read(source) == items
    for value in [items], {"rows": items}:
        with pytest.raises(InputError, match="longer than the limit"):
            read(JsonArraySource(put("a.json", json.dumps(value))))


def test_the_workers_find_the_ends_of_nested_items_for_the_driver(put, monkeypatch):
    class Mappers:
        def submit(self, function):
            future = Future()
            future.set_result(function())
            return future

    def scan_and_count(self, start, begun, target):
        scanned.append(target - begun)
        return real_scan(self, start, begun, target)

    real_scan, scanned, rng = boundaries.RangeSplitter._scan, [], random.Random(0)
    monkeypatch.setattr(boundaries.RangeSplitter, "_scan", scan_and_count)
    for module in boundaries, record_index:
        monkeypatch.setattr(module, "STEP", 1024)
    items = [{"id": n, "in": [{"id": rng.choice(AWKWARD[:3])}] * (n % 4)} for n in range(3000)]
    cursor = JsonArraySource(put("a.json", json.dumps(items))).open(Options())
    cursor.mappers, context = Mappers(), Context(Options())
    found = list(iter(lambda: cursor.take(20_000), None))
    parts = (batch for split in found for batch in split.batches(context, Pushdown()))
    assert [item for batch in parts for item in batch.objects()] == items
    assert sum(scanned) < cursor.total / 10


def test_workers_read_a_file_and_a_pipe(put):
    items = [{"n": n} for n in range(3000)]
    reader, writer = os.pipe()
    with open(writer, "w") as pipe:
        json.dump(items[:500], pipe)
    with fm.options(chunk_size=4096), open(reader):
        flow = fm.read_json([put("a.json", json.dumps(items)), f"/dev/fd/{reader}"])
        assert flow.map(lambda item: item["n"]).collect() == [*range(3000), *range(500)]
