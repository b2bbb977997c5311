"""What a script defines or sets means the same in a worker. The checks are in scripts/."""

from pathlib import Path

from support.run_python import python, script

SCRIPTS = Path(__file__).parent / "scripts"


def test_a_class_is_as_the_script_defined_it():
    assert python(SCRIPTS / "classes.py").split()[-1] == "models"


def test_a_sentinel_is_one_object_for_the_run():
    assert python(SCRIPTS / "sentinels.py") == "checked"


def test_a_checkpoints_sentinels_are_those_of_the_run_that_resumes_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """
        import enum, os
        from flowmr.runtime.checkpoint import epochs
        epochs.SHORTEST_SECONDS = 0
        MISSING = object()
        class Access(enum.Flag):
            NONE = 0
        def mark(n):
            with open("calls", "a") as calls:
                calls.write(".")
            return MISSING, Access.NONE
        def check(pair):
            assert os.path.exists("mended")
            return pair[0] is MISSING or pair[0].name, pair[1]
        with fm.options(checkpoint="saved", parallelism=1):
            try:
                counts = fm.from_iterable(range(5)).flat_map(mark).frequencies().map(check)
                print(sorted(counts.collect(), key=str), os.path.getsize("calls") < 10)
            except fm.StepError:
                open("mended", "w").close()
    """
    assert script(source) == ""
    assert script(source) == "[('NONE', 5), (True, 5)] True"


def test_a_step_sees_what_the_script_has_set_in_a_module():
    assert python(SCRIPTS / "module_settings.py", "local") == "checked"
