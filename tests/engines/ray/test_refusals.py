"""What cannot be done beyond one machine is said at once. None of this starts Ray."""

import pytest

import flowmr as fm


@pytest.fixture(autouse=True)
def on_ray(monkeypatch):
    monkeypatch.setattr("flowmr.engines.ray.driver.connect", lambda: pytest.fail("connected"))
    with fm.options(engine="ray"):
        yield


def pairs_over_time():
    return fm.from_iterable(iter([("a", 1)]))


@pytest.mark.parametrize(
    ("flow", "named"),
    [
        (lambda: fm.follow("app.log"), "follow"),
        (lambda: fm.follow("app.log").limit(3), "follow"),
        (lambda: fm.follow("app.log", idle_timeout=1), "follow"),
        (lambda: pairs_over_time().window(10, time=float).count_by_key(), "window"),
        (lambda: pairs_over_time().map_with_state(lambda s, v: (s, v)), "map_with_state"),
        (lambda: fm.sql("SELECT * FROM t", {"t": fm.from_iterable([{"a": 1}])}), "sql"),
    ],
)
def test_a_flow_that_ray_cannot_run_is_refused_by_name(flow, named, tmp_path):
    with pytest.raises(fm.PlanError, match=f'ray engine.*{named}.*engine="local"'):
        flow().write_jsonl(f"{tmp_path}/out/")
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_is_refused(tmp_path):
    with fm.options(checkpoint=tmp_path / "saved"), pytest.raises(fm.PlanError, match="checkpoint"):
        fm.from_iterable([1]).count()
    assert not list(tmp_path.iterdir())


def test_dead_letters_cannot_go_to_a_url():
    with pytest.raises(fm.ConfigError, match="Give it a local path"):
        fm.dead_letter("s3://bucket/letters.jsonl")


@pytest.mark.parametrize("pattern", ["out/part-*", "out/*/part-00000.csv", "file://{}/out/*/*"])
def test_a_glob_does_not_read_parts_that_are_half_replaced(pattern, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out/day=1").mkdir(parents=True)
    for name in ("part-00000", "day=1/part-00000.csv", "_INCOMPLETE"):
        (tmp_path / "out" / name).touch()
    with fm.options(engine="inline"), pytest.raises(fm.InputError, match="not finished replacing"):
        fm.read_text(pattern.format(tmp_path)).count()
