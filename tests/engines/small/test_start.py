"""A small job pays for no event loop or process, and a large one starts its fork server early."""

from support.run_python import script


def test_a_small_job_imports_no_event_loop_and_starts_no_process(put):
    put("t.csv", "city,n\na,1\na,2\n")
    source = """
        import sys
        rows = fm.read_csv("t.csv", types={"n": int}).map(lambda row: (row["city"], row["n"]))
        rows.reduce_by_key(max).join(fm.from_iterable([("a", 0)])).sort_by().write_jsonl("out")
        print(fm.last_run().native_fraction, sys.modules.keys() & {"asyncio", "subprocess"})
    """
    assert script(source) == "1.0 set()"


def test_the_fork_server_starts_before_the_api_loads_if_the_input_is_large(put):
    put("large.txt", "x" * (2 << 20))
    source = """
        import sys
        def watch(event, arguments):
            if event == "subprocess.Popen":
                print("flowmr.api.flow" in sys.modules)
        sys.addaudithook(watch)
        print(fm.read_text("large.txt").count())
    """
    assert script(source).split() == ["False", "1"]


def test_the_event_loop_can_still_be_imported_after_the_main_thread_has_ended():
    source = """
        import threading
        flow = fm.from_iterable(iter("ab"))
        def run():
            threading.main_thread().join()
            import uvloop
            print("imported")
        threading.Thread(target=run).start()
    """
    assert script(source) == "imported"
