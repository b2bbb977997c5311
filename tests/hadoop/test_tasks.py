"""What a Streaming task is given, what it reports, and what is refused."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import flowmr as fm


@pytest.fixture(autouse=True)
def some_input(hadoop):
    hadoop.write("in/a", "k\tv\n")


def test_commands_are_split_without_a_shell(hadoop):
    lines = hadoop.lines("-reducer NONE -mapper", r"""printf '[%s]\n' "it's"  $HOME | a\ b""")
    assert lines == ["[it's]\t", "[$HOME]\t", "[|]\t", "[a\\]\t", "[b]\t"]


def test_tasks_see_properties_and_their_own_variables(hadoop):
    flags = "-D my.own-setting=1 -D mapred.job.name=n -cmdenv A=b=c -cmdenv 'CUT=x y' -mapper env"
    seen = dict(line[:-1].partition("=")[::2] for line in hadoop.lines(f"{flags} -reducer NONE"))
    expected = {
        "my_own_setting": "1",
        "mapreduce_job_name": "n",
        "mapred_job_name": "n",
        "A": "b=c",
        "CUT": "x",
        "mapreduce_map_input_file": os.path.abspath("in/a"),
        "map_input_file": os.path.abspath("in/a"),
        "mapreduce_map_input_start": "0",
        "mapreduce_map_input_length": "4",
        "mapreduce_task_partition": "0",
        "mapreduce_task_is_map": "true",
    }
    assert {name: seen[name] for name in expected} == expected
    job = seen["mapreduce_job_id"].removeprefix("job_")
    assert seen["mapreduce_task_id"] == f"task_{job}_m_000000"
    assert seen["mapreduce_task_attempt_id"] == f"attempt_{job}_m_000000_0"


def test_shipped_files_are_linked_into_a_directory_of_the_tasks_own(hadoop):
    hadoop.write("lib/cat", "#!/bin/sh\n/bin/cat alias data/table zipped/table; touch litter")
    hadoop.write("data/table", "t\n")
    hadoop.write("reduce.sh", "/bin/cat")
    shutil.make_archive("packed", "zip", "data")
    flags = "-files lib/cat,in/a#alias -file data -archives packed.zip#zipped"
    assert hadoop.lines(f"{flags} -mapper cat -reducer 'sh reduce.sh'") == ["k\tv", "t\t", "t\t"]
    assert not os.path.exists("litter") and os.path.exists("data/table")


def test_counters_add_up_and_other_lines_are_passed_on(hadoop, capfd):
    hadoop.write("in/b", "")
    said = "counter:My group,hits,2 counter:a,b counter:a,b,1.5 status:busy"
    reports = said.replace(" c", "\nreporter:c").replace(" s", "\nreporter:s")
    hadoop.write("said", f"reporter:{reports}\nplain\nreporter:counter:My group,hits,1")
    hadoop.parts("-mapper", "sh -c 'cat said >&2; cat'")
    log = capfd.readouterr().err
    assert "\tMy group\n\t\thits=6\n" in log and "\t\tMap input records=1\n" in log
    assert (log.count("plain\n"), log.count("warning"), log.count("busy")) == (2, 4, 0)


@pytest.mark.parametrize("role", ["mapper", "combiner", "reducer"])
def test_a_failing_command_fails_the_job_and_leaves_no_output(hadoop, capfd, role):
    command = "sh -c 'echo reporter:status:half >&2; echo oops >&2; exit 9'"
    assert hadoop.status(f"-{role}", command) == 1
    message = capfd.readouterr().err.partition("StepError")[2]
    assert all(word in message for word in (role, "exit status 9", "half", "oops"))
    assert os.listdir() == ["in"]


def test_an_exit_status_can_be_ignored(hadoop):
    assert hadoop.parts("-mapper 'grep x' -D stream.non.zero.exit.is.failure=false") == [b""]


@pytest.mark.parametrize(("lines", "status"), [(100, 0), (100_000, 1)])
def test_leaving_much_input_unread_is_a_broken_pipe(hadoop, lines, status):
    hadoop.write("in/a", "line\n" * lines)
    assert hadoop.status("-mapper 'head -1'") == status


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-input d/1", "1"),
        ("-input d/1,d/2 -input d/1", "112"),
        ("-input d/1 d/2", "12"),
        ("-input 'd/{2,9}'", "2"),
        ("-input 'd/*'", "123"),
        ("-input d/sub/ -input empty", "3"),
        ("-input empty", ""),
        ("-input d -D mapreduce.input.fileinputformat.input.dir.recursive=true", "123"),
        ("-input file://HERE/d/sub", "3"),
    ],
)
def test_inputs(hadoop, flags, expected):
    for name in ("1", "2", "sub/3", "_4", ".5", "_logs/6"):
        hadoop.write(f"d/{name}", name[-1])
    os.mkdir("empty")
    assert hadoop.lines(flags.replace("HERE", os.getcwd())) == [f"{n}\t" for n in expected]


@pytest.mark.parametrize(
    ("flags", "status", "word"),
    [
        ("-reducer no-such-program", 1, "no-such-program"),
        ("-input missing", 2, "missing"),
        ("-input 'in/*.txt'", 2, "no file matches"),
        ("-input .", 2, "recursive"),
        ("-input in/b.snappy", 2, ".gz"),
        ("-input -", 2, "only files"),
        ("-inputreader StreamXmlRecordReader", 3, "-inputreader"),
        ("-inputformat SequenceFileInputFormat", 3, "SequenceFileInputFormat"),
        ("-outputformat com.example.Multiple", 3, "Multiple"),
        ("-partitioner com.example.Mine", 3, "Mine"),
        ("-io typedbytes", 3, "typedbytes"),
        ("-reducer org.apache.hadoop.mapred.lib.LongSumReducer", 3, "Java"),
        ("-D textinputformat.record.delimiter=x", 3, "delimiter"),
        ("-D mapred.output.value.groupfn.class=X", 3, "group"),
        ("-D stream.num.reduce.output.fields=2", 3, "stream.num.reduce.output.fields"),
        ("-D stream.map.input.ignoreKey=false", 3, "ignoreKey"),
        ("-D mapred.output.compress=true", 3, "GzipCodec"),
        ("-D mapreduce.partition.keycomparator.options=-k1,1g", 3, "-k1,1g"),
        ("-D stream.map.output.field.separator=", 3, "separator"),
        ("-D bare", 3, "name=value"),
        ("-numReduceTasks many", 3, "whole number"),
        ("-numReduceTasks 2 --reducers 3", 3, "one of them"),
        ("-files absent.py", 3, "absent.py"),
        ("-archives in/a", 3, "in/a"),
        ("--engine ray", 3, "one machine"),
        ("-output in", 4, "already exists"),
        ("-output in/a/out", 5, "in/a/out"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(hadoop, capfd, flags, status, word):
    if "snappy" in flags:
        hadoop.write("in/b.snappy", "")
    assert hadoop.status(f"-mapper 'touch ran' {flags}") == status
    assert word in capfd.readouterr().err
    assert os.listdir() == ["in"]


def test_properties_that_only_tune_a_cluster_are_accepted(hadoop):
    names = "mapreduce.map.memory.mb", "mapreduce.map.output.compress", "mapreduce.job.queuename"
    assert hadoop.lines(" ".join(f"-D {name}=1" for name in names)) == ["k\tv"]


def test_a_script_saved_on_windows_is_explained(hadoop, capfd):
    hadoop.write("map.sh", "#!/bin/sh\r\ncat\r\n")
    assert hadoop.status("-mapper map.sh") == 1
    assert "CRLF" in capfd.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_job_that_is_stopped_leaves_nothing(number):
    command = [sys.executable, "-m", "flowmr", "streaming", "-input", "in", "-output", "out"]
    command += ["-files", "in/a", "--temp-dir", "scratch"]
    command += ["-mapper", "sh -c 'echo begun >&2; sleep 100; :'"]
    environment = {**os.environ, "PYTHONPATH": str(Path(fm.__file__).parents[1])}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as job:
        assert job.stderr.readline() == b"begun\n"
        job.send_signal(number)
        assert job.wait() == 128 + number
    assert sorted(os.listdir()) == ["in", "scratch"] and not os.listdir("scratch")
