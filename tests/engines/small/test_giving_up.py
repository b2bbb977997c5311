"""A job that is not small and native goes to the workers, before it has had any effect."""

import os
import signal
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.run_python import script

import flowmr as fm
from flowmr.engines.small import driver, executor


def note_calls():
    path = os.path.abspath("calls.txt")

    def note(value):
        with open(path, "a") as calls:
            calls.write(f"{os.getpid()}\n")
        return value

    return note


def numbers():
    return fm.from_iterable([1, 2, 3])


def keyed():
    return numbers().key_by(lambda n: 0)


@pytest.mark.parametrize(
    "run",
    [
        lambda note: numbers().map(lambda n: note(n) if n == 2 else n, on_error="skip").collect(),
        lambda note: numbers().filter(lambda n: n != 2 or note(n)).write_text("out.txt"),
        lambda note: numbers().top(1, key=lambda n: note(n) if n == 2 else n),
        lambda note: numbers().sort_by(lambda n: note(n) if n == 2 else n).collect(),
        lambda note: keyed().limit(2).reduce_by_key(lambda a, b: note(a)).collect(),
        lambda note: keyed().limit(1).aggregate_by_key(lambda: note(0), max, max).collect(),
        lambda note: keyed().map_groups(lambda key, values: [note(key)]).collect(),
        lambda note: fm.read_csv("one.csv", types={"a": note}, on_error="skip").collect(),
    ],
)
def test_an_effect_happens_once_and_in_a_worker(run, put):
    put("one.csv", "a\n1\n")
    run(note_calls())
    (pid,) = Path("calls.txt").read_text().split()
    assert int(pid) != os.getpid()


def test_the_methods_of_records_do_not_run_in_the_caller():
    note = note_calls()

    class Noisy:
        def __str__(self):
            return note("noisy")

    fm.from_iterable([Noisy()]).write_text("given.txt")
    fm.from_iterable([1]).map(lambda n: Noisy()).write_text("made.txt")
    pids = Path("calls.txt").read_text().split()
    assert len(pids) == 2 and str(os.getpid()) not in pids


def test_a_module_is_as_the_action_finds_it_and_a_scripts_class_as_the_verb_did(put):
    put("settings.py", "LIMIT = 1\n")
    source = """
        import settings
        class Local:
            LIMIT = 1
        def imported(n):
            import settings
            return settings.LIMIT
        one = fm.from_iterable([0])
        flows = one.map(lambda n: settings.LIMIT), one.map(lambda n: Local.LIMIT), one.map(imported)
        settings.LIMIT = Local.LIMIT = 2
        print([flow.sum() for flow in flows])
    """
    assert script(source) == "[2, 1, 2]"


def test_a_dataclasss_default_is_as_it_was_when_the_verb_was_called():
    @dataclass
    class Settings:
        factor: int = 1

    flow = numbers().map(lambda n: n * Settings.factor)
    Settings.factor = 2
    assert flow.sum() == 6


def test_a_job_follows_the_time_zone_variable():
    source = """
        import os
        from datetime import datetime
        for zone in ("UTC0", "JST-9"):
            os.environ["TZ"] = zone
            print(fm.from_iterable([0]).map(lambda t: datetime.fromtimestamp(t).hour).sum())
    """
    assert script(source).split() == ["0", "9"]


def test_a_bad_record_far_past_a_limit_is_not_a_dead_letter():
    cells = fm.from_iterable(["1"] * 60_000 + ["x"])
    assert cells.map(int, on_error=fm.dead_letter("bad.jsonl")).take(1) == [1]
    assert fm.last_run().skipped == 0


@pytest.mark.parametrize(
    "options", [{"engine": "local"}, {"checkpoint": "saved"}, {"native": False}, {"memory": "8MB"}]
)
def test_options_that_need_workers_get_them(options, worker_runs):
    with fm.options(**options):
        assert numbers().sum() == 6
    assert worker_runs


def test_input_that_is_large_or_can_be_read_only_once_gets_workers(put, worker_runs):
    assert fm.read_text(put("large.txt", "x" * (2 << 20))).count() == 1
    assert fm.from_iterable(["x" * (2 << 20)]).count() == 1
    assert fm.from_iterable(iter("ab")).count() == 2
    assert fm.from_iterable(range(10**12)).take(1) == [0]
    assert len(worker_runs) == 4


def test_a_job_that_grows_large_goes_to_the_workers(monkeypatch, worker_runs):
    monkeypatch.setattr(executor, "_MAX_BYTES", 1 << 20)
    same_key = fm.from_iterable([(0, n) for n in range(500)])
    assert same_key.join(same_key).count() == 250_000
    assert same_key.flat_map(lambda pair: [pair] * 500).count() == 250_000
    assert len(worker_runs) == 2


def spin(n):
    while n:
        n += 1


def test_a_loop_that_never_ends_goes_to_the_workers_and_yields_to_ctrl_c(monkeypatch, worker_runs):
    monkeypatch.setattr(driver, "_MAX_SECONDS", 0.1)
    finished = threading.Event()

    def interrupt_once_workers_run():
        while not finished.wait(0.05):
            if worker_runs:
                os.kill(os.getpid(), signal.SIGINT)
                break

    threading.Thread(target=interrupt_once_workers_run).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            numbers().map(spin).collect()
    finally:
        finished.set()


def test_ctrl_c_ends_the_job_without_output_or_workers(monkeypatch, worker_runs):
    run_stage = executor.SmallExecutor.run_stage

    def interrupt(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return run_stage(*arguments)

    monkeypatch.setattr(executor.SmallExecutor, "run_stage", interrupt)
    with pytest.raises(KeyboardInterrupt):
        numbers().map(spin).write_text("out.txt")
    assert not worker_runs and not os.listdir()
