"""What a function logs, warns or prints reaches the caller once, before the action returns."""

import contextlib
import decimal
import io
import itertools
import logging
import os
import sys
import threading
import time
import warnings

import pytest

import flowmr as fm

log = logging.getLogger("ambient.step")


def run(function, count=1, **options):
    return fm.from_iterable(range(count)).map(function, **options).collect()


@pytest.fixture(autouse=True)
def plain_loggers():
    yield
    for each in log, log.parent:
        if each is not logging.root:
            each.handlers, each.filters, each.propagate = [], [], True
            each.setLevel(logging.NOTSET)


def test_records_obey_the_callers_levels_and_filters(engine, caplog):
    def step(n):
        log.debug("hidden")
        log.info("record %d", n, extra={"shard": n % 2})
        return n

    caplog.set_level(logging.INFO)
    log.addFilter(lambda record: record.args != (7,))
    logging.getLogger("ambient").addHandler(logging.StreamHandler(text := io.StringIO()))
    run(step, 500)
    expected = sorted((f"record {n}", n % 2, "step") for n in range(500) if n != 7)
    assert sorted((it.getMessage(), it.shard, it.funcName) for it in caplog.records) == expected
    assert len(text.getvalue().splitlines()) == 499
    caplog.clear()
    log.parent.propagate = False
    run(step)
    assert not caplog.records and len(text.getvalue().splitlines()) == 500


def test_awkward_records_arrive(engine, caplog):
    def step(n):
        log.warning("%s and %d", threading.Lock(), 1, extra={"lock": threading.Lock()})
        log.warning({"price": decimal.Decimal(1)})
        log.warning("%s", "x" * 200_000)
        try:
            raise KeyError(n)
        except KeyError:
            log.exception("failed")

    run(step)
    locked, structured, long, failed = caplog.records
    assert "lock object" in locked.getMessage() and "lock object" in str(locked.lock)
    assert structured.msg == {"price": decimal.Decimal(1)} and long.getMessage() == "x" * 200_000
    assert failed.exc_info[0] is KeyError and "raise KeyError(n)" in caplog.text


def test_threads_and_failing_steps_log_too(engine, caplog):
    def step(n):
        (thread := threading.Thread(target=log.warning, args=("in a thread",))).start()
        thread.join()
        log.warning("about to fail")
        raise ValueError

    with pytest.raises(fm.StepError):
        run(step, concurrency=2)
    assert caplog.messages == ["in a thread", "about to fail"]


def test_a_worker_s_last_words_arrive(caplog):
    with fm.options(worker_retries=0), pytest.raises(fm.WorkerError):
        run(lambda _: (log.error("dying"), os._exit(1)))
    assert caplog.messages == ["dying"]


def test_logging_that_is_off_stays_native(caplog):
    def step(n):
        log.info("record %d", n)
        return n + 1

    run(step, 100)
    assert not caplog.records and fm.last_run().native_fraction == 1
    caplog.set_level(logging.INFO)
    run(step, 100)
    assert len(caplog.records) == 100


def test_a_module_s_own_handler_gives_each_line_once(engine, write_module, tmp_path):
    module = write_module(f"""
        import contextvars, logging

        class Tracing(logging.Logger):
            def trace(self, text):
                self.log(5, text)

        logging.setLoggerClass(Tracing)
        log = logging.getLogger(__name__)
        logging.setLoggerClass(logging.Logger)
        logging.addLevelName(5, "TRACE")
        log.addHandler(handler := logging.FileHandler({str(tmp_path / "job.log")!r}, "w"))
        handler.setFormatter(logging.Formatter("%(levelname)s %(message)s %(id)s"))
        record_id = contextvars.ContextVar("record_id", default=None)
        log.addFilter(lambda record: setattr(record, "id", record_id.get()) or True)
        log.setLevel(logging.INFO)
        log.info("imported")

        def step(n):
            token = record_id.set(7)
            log.trace("step")
            record_id.reset(token)
    """)
    module.log.setLevel(5)
    run(module.step, 3)
    module.handler.close()
    assert (tmp_path / "job.log").read_text() == "INFO imported None\n" + "TRACE step 7\n" * 3


def test_an_endless_flow_logs_as_it_goes(caplog):
    for n in fm.from_iterable(itertools.count()).map(lambda n: n % 1000 or log.error("%d", n) or 0):
        if n and caplog.messages:
            break
    assert int(caplog.messages[0]) % 1000 == 0


def test_a_slow_handler_holds_back_a_flood(tmp_path):
    done, seen = tmp_path / "done", []

    def flood(_):
        for n in range(1000):
            log.warning("%d", n)
        done.touch()

    def hold(record):
        if not seen:
            time.sleep(0.3)
            seen.append(done.exists())
        seen.append(record.args[0])

    log.addFilter(hold)
    run(flood)
    assert seen == [False, *range(1000)]


def test_warnings_reach_the_caller(engine):
    class Suspect(UserWarning):
        pass

    def step(n):
        warnings.warn("odd record", Suspect, 1)

    with pytest.warns(Suspect, match="odd record") as caught:
        run(step, 50)
    assert len(caught) == 50 and caught[0].filename == __file__
    with warnings.catch_warnings(record=True, action="default") as caught:
        run(step, 50)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error", category=Suspect), pytest.raises(fm.StepError):
        run(step)


def test_printing_follows_the_callers_streams(engine, capsys):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        run(lambda n: print("é", n) or print("error", n, file=sys.stderr), 200)
    assert sorted(text.getvalue().splitlines()) == sorted(f"é {n}" for n in range(200))
    run(lambda _: print("unended", end=""))
    out, err = capsys.readouterr()
    assert out == "unended" and len(err.splitlines()) == 200
