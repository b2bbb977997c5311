import json

import pytest
from support import json_documents as documents
from support.sources import batches, origins, read

from flowmr.config.options import Options
from flowmr.errors import InputError
from flowmr.formats.json.reader import JsonSource
from flowmr.formats.json.values import MAX_DEPTH
from flowmr.kernels._native import Vector
from flowmr.operators.calls.on_error import dead_letter
from flowmr.operators.context import Context

pytestmark = pytest.mark.usefixtures("put")

INTEGERS = [2**53 + 1, 2**64 - 1, 2**64, 2**64 + 1, -(2**63), -(2**63) - 1, 10**40]
VALUES = [*INTEGERS, {"a": [2**64 + 1]}, None, "a\u2028b", "\ud800", 0.1, -0.0, float("nan"), 1e999]


@pytest.mark.parametrize("size", [1, 999])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\n \n\n"])
def test_values_are_what_json_gives(put, size, end):
    source = JsonSource(put("a.jsonl", "\ufeff" + end.join(map(json.dumps, VALUES))))
    assert repr(read(source, size)) == repr(VALUES)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_if_given_and_else_suggested(put, encoding):
    name = put("a.jsonl", '"café"\n'.encode(encoding))
    assert read(JsonSource(name, encoding=encoding)) == ["café"]
    with pytest.raises(InputError, match="encoding="):
        read(JsonSource(name))


@pytest.mark.parametrize("bad", ["{", "{'a': 1}", "1 2", "[" * 100_000, "9" * 5000], ids=range(5))
def test_a_bad_line_is_an_error_after_the_lines_above_it(put, bad):
    found = batches(JsonSource(put("a.jsonl", f"1\n\n{bad}\n2\n")))
    assert next(found).objects() == [1]
    with pytest.raises(InputError, match="on_error") as caught:
        next(found)
    assert (caught.value.path, caught.value.line) == ("a.jsonl", 3)


def test_lone_returns_are_named(put):
    with pytest.raises(InputError, match="lone CR"):
        read(JsonSource(put("a.jsonl", "1\r2\r")))


def test_nesting_has_a_limit_that_ignores_brackets_in_strings(put):
    deepest = "[" * MAX_DEPTH + '"\\"[[[["' + "]" * MAX_DEPTH
    assert read(JsonSource(put("a.jsonl", deepest))) == [json.loads(deepest)]
    with pytest.raises(InputError, match="nested deeper"):
        read(JsonSource(put("a.jsonl", f"[{deepest}]")))


def test_skipped_lines_are_counted_and_lettered(put):
    source = JsonSource(put("a.jsonl", b'1\n{"cut\n"\xe6\n\n2\n'), on_error=dead_letter("bad"))
    context = Context(Options())
    assert read(source, context=context) == [1, 2]
    assert [json.loads(line)["line"] for _, line in context.counters.dead_letters] == [2, 3]
    assert origins(source) == [("a.jsonl", 1), ("a.jsonl", 5)]


def test_only_demanded_fields_are_kept_where_every_record_has_them(put):
    values = [{"a": 1, "b": "x", "c": 0}, {"a": None, "b": "y"}]
    source = JsonSource(put("a.jsonl", "\n".join(map(json.dumps, values)) + "\n"))
    assert read(source, columns={"a"}) == [{"a": 1}, {"a": None}]
    assert read(source, columns={"c"}) == values


def test_records_of_any_shape_are_one_vector_despite_blank_and_skipped_lines(put):
    text = '\n{"a": [1, {"b": 2}]}\n{"cut\n\n[null, "\\ud800"]\n{\n2\n'
    source = JsonSource(put("a.jsonl", text), on_error="skip")
    (batch,) = batches(source)
    assert isinstance(batch.records, Vector)
    assert batch.objects() == [{"a": [1, {"b": 2}]}, [None, "\ud800"], 2]
    assert [line for _, line in origins(source)] == [2, 5, 7]


def test_values_lines_and_dead_letters_do_not_depend_on_native(put):
    for rng in documents.seeds(60):
        lines = [documents.spell(rng, documents.random_value(rng, depth=2)) for _ in range(12)]
        lines = [documents.damage(rng, line) if rng.random() < 0.3 else line for line in lines]
        name = put("a.jsonl", rng.choice(["\n", "\r\n", "\n\n"]).join(lines))
        source, outcomes = JsonSource(name, on_error=dead_letter("bad")), []
        for native in True, False:
            context = Context(Options(native=native))
            found = batches(source, context=context)
            rows = [(each, b.origin(i)) for b in found for i, each in enumerate(b.objects())]
            outcomes.append(repr((rows, context.counters.dead_letters)))
        assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([{"tags": ["a", "b"]}, 1], indent=2),
        json.dumps({"tags": ["a"]}, indent=0),
        json.dumps([1], indent=0),
        '[\n{"a": 1},\n{"a": 2}\n]',
        '[{"a": 1},\n{"a": 2},\n{"a": 3},\n4\n]',
        '\n[{"a": 1}\n,{"a": 2}\n]',
        '{"a":\n1\n}\n{"a":\n2\n}',
        '[\n  {"a": oops},\n  1\n]',
        '[{\n  "a": oops,\n  "b": [\n  1\n]}]',
    ],
    ids=range(9),
)
def test_a_value_over_several_lines_is_refused_before_any_fragment(put, text):
    for on_error, remark in ("raise", ""), ("skip", ""), ("skip", "// exported\n"):
        source = JsonSource(put("a.jsonl", remark + text), on_error=on_error)
        for size in 1, None:
            with pytest.raises(InputError, match=r"several lines.*read_json "):
                next(batches(source, size))


@pytest.mark.parametrize("first", ["[", "{", "[1,", '{"a":', '{"a": "cut', "[INFO", "title"])
def test_a_bad_first_line_is_not_taken_for_the_start_of_an_array(put, first):
    for count in range(4):
        name = put("a.jsonl", first + "\n[1, 2]" * count)
        assert read(JsonSource(name, on_error="skip")) == [[1, 2]] * count
