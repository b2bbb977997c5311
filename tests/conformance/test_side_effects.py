"""What a run gives beside its records: counters, resources, dead letters, errors and stats."""

import contextlib
import json
import uuid
from pathlib import Path

import pytest
from conformance.choices import any_options, examples
from hypothesis import given

import flowmr as fm

pytestmark = pytest.mark.usefixtures("engine")

LINES = ["-" if n % 25 == 24 else str(n) for n in range(100)]
GOOD = [int(line) for line in LINES if line != "-"]


def numbers():
    Path("numbers.txt").write_text("\n".join(LINES))
    return fm.read_text("numbers.txt")


@examples(4)
@given(options=any_options())
def test_counters_add_up_from_every_kind_of_function(options):
    flow = (
        fm.from_iterable(range(200))
        .filter(lambda n: fm.increment("total", n) or True)
        .key_by(lambda n: fm.increment("keyed") or n % 10)
        .reduce_by_key(lambda a, b: fm.increment("folded") or a + b)
        .map_groups(lambda key, sums: fm.increment("groups") or sums)
    )
    with fm.options(**options):
        assert flow.sum() == 19900
    assert fm.last_run().counters == {"total": 19900, "keyed": 200, "folded": 190, "groups": 10}


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_resource_is_made_once_a_worker_and_always_exited(engine, asynchronous, fails, tmp_path):
    @contextlib.contextmanager
    def session():
        name = uuid.uuid4().hex
        (tmp_path / f"{name}.entered").touch()
        try:
            yield name
        finally:
            (tmp_path / f"{name}.exited").touch()

    @contextlib.asynccontextmanager
    async def async_session():
        with session() as name:
            yield name

    handle = fm.resource(async_session if asynchronous else session)
    flow = fm.from_iterable(range(300)).map(
        lambda n: handle.aget() if asynchronous else handle.get()
    )
    if fails:
        with pytest.raises(fm.StepError):
            flow.map(lambda name: 1 / 0).collect()
    else:
        with fm.options(mappers=4):
            first, second = set(flow), set(flow)
        assert not first & second
        assert len(first) <= 2 or engine == "ray"
    entered = {path.stem for path in tmp_path.glob("*.entered")}
    assert entered == {path.stem for path in tmp_path.glob("*.exited")} != set()


@examples(4)
@given(options=any_options())
def test_an_error_names_the_step_the_place_and_the_first_bad_record(options):
    with fm.options(**options), pytest.raises(fm.StepError) as caught:
        list(numbers().map(lambda line: int(line)))
    error = caught.value
    assert error.record == "-"
    assert error.step.startswith("map(<lambda>) at test_side_effects.py:")
    assert isinstance(error.__cause__, ValueError)
    assert "numbers.txt, line 25" in str(error)
    assert "int(line)" in error.traceback


@pytest.mark.parametrize(
    ("verb", "fn", "expected"),
    [
        ("map", int, GOOD),
        ("flat_map", lambda line: (int(x) for x in ["0", line]), [x for n in GOOD for x in (0, n)]),
        ("filter", lambda line: int(line) % 2, [str(n) for n in GOOD if n % 2]),
    ],
)
@examples(3)
@given(options=any_options())
def test_skipped_records_are_counted_lettered_and_warned_of_once(verb, fn, expected, options):
    for on_error in ["skip", fm.dead_letter("letters.jsonl")]:
        with fm.options(**options), pytest.warns(RuntimeWarning, match="4 records") as warned:
            assert getattr(numbers(), verb)(fn, on_error=on_error).collect() == expected
        assert [each.filename for each in warned if each.category is RuntimeWarning] == [__file__]
        assert fm.last_run().skipped == 4
    letters = list(map(json.loads, Path("letters.jsonl").read_text().splitlines()))
    assert sorted(letter["line"] for letter in letters) == [25, 50, 75, 100]
    for letter in letters:
        assert letter.keys() == {"step", "path", "line", "record", "error"}
        assert (letter["path"], letter["record"]) == ("numbers.txt", "-")
        assert letter["step"].startswith(verb)
        assert letter["error"].startswith("ValueError")


@pytest.mark.parametrize("native", [True, False])
def test_stats_say_what_ran_and_how(native):
    Path("book.txt").write_text("to be or not to be\n" * 5000)
    words = fm.read_text("book.txt").flat_map(lambda line: line.split(" "))
    with fm.options(native=native):
        assert words.map(lambda word: (word, 1)).reduce_by_key(lambda a, b: a + b).count() == 4
    stats = fm.last_run()
    assert stats.native_fraction > 0.99 if native else stats.native_fraction == 0
    assert (stats.skipped, stats.late, stats.retries, stats.spilled_bytes) == (0, 0, 0, 0)
    assert 5000 in [
        sum(each.records for each in stats.stages if (each.stage, each.actor) == (stage, "reader"))
        for stage in {each.stage for each in stats.stages}
    ]
    assert json.loads(json.dumps(stats.to_dict()))["seconds"] == stats.seconds > 0
