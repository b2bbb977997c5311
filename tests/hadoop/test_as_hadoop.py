"""Hadoop's own syntax, against values that it gave. oracle/ checks them against Hadoop itself."""

import os

import pytest
from support import streaming_cases as cases

import flowmr as fm


@pytest.fixture(autouse=True)
def some_input(hadoop, monkeypatch):
    monkeypatch.setenv("FLOWMR_ENGINE", "inline")
    hadoop.write("in", "k\tv\n")


@pytest.mark.parametrize("root", ["", "local://"])
@pytest.mark.parametrize(("pattern", "names"), cases.GLOBS.items())
def test_globs(hadoop, root, pattern, names):
    for name in cases.GLOB_FILES:
        hadoop.write(f"g/{name}", name)
    pattern = pattern.replace("g/", f"{root}{os.getcwd()}/g/") if root else pattern
    assert hadoop.lines("-input", pattern) == [f"{name}\t" for name in names.split()]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("d/**/*.log", "d/a.log d/s/a.log d/s/t/u/v/a.log"), ("d/[a-r]*/", "d/q/b")],
)
def test_two_stars_reach_any_depth_and_a_final_slash_asks_for_directories(hadoop, pattern, names):
    for name in ("d/a.log", "d/s/a.log", "d/s/t/u/v/a.log", "d/s/_a.log", "d/q/b"):
        hadoop.write(name, name)
    assert hadoop.lines("-input", pattern) == [f"{name}\t" for name in names.split()]


@pytest.mark.parametrize("name", ["a{1}", "a{", r"a\b", "sales [2024]", "a[", "a{1,2}"])
def test_a_name_that_matches_nothing_as_a_glob_is_taken_as_it_is(hadoop, name):
    hadoop.write(f"{name}/x", "x")
    assert hadoop.lines("-input", name) == ["x\t"]


@pytest.mark.parametrize("pattern", ["[^i]n", "{x,y}", "{in,x},x", "{0,1}" * 40])
def test_a_glob_that_finds_nothing_is_an_error(hadoop, pattern):
    assert hadoop.status("-input", pattern) == (3 if "0" in pattern else 2)


def test_a_directory_of_hidden_files_is_an_empty_input(hadoop):
    hadoop.write("d/_log", "x")
    assert hadoop.parts("-input d") == [b""]


def test_properties_and_variables_are_expanded(hadoop, monkeypatch):
    for name, value in cases.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    assert hadoop.lines("", *cases.VARIABLES_FLAGS) == cases.VARIABLES


def test_paths_and_the_jobs_own_properties_are_expanded(hadoop):
    flags = "-D a=in -D b=out -D n=2 -D mapreduce.job.reduces=${n} -input ${a} -output ${b}"
    assert hadoop.parts(flags) == [b"k\tv\n", b""]


def test_properties_that_refer_to_one_another_are_refused(hadoop, capfd):
    assert hadoop.status("-D a=x${b} -D b=${a}") == 3
    assert "refer to one another" in capfd.readouterr().err


def test_a_checkpoint_is_not_resumed_under_other_variables(hadoop, monkeypatch):
    monkeypatch.setenv("FLOWMR_ENGINE", "local")
    monkeypatch.setattr("flowmr.runtime.checkpoint.epochs.SHORTEST_SECONDS", 0)
    hadoop.write("in", "a\n" * 4)
    flags = "--checkpoint saved -D mapreduce.job.maps=4 -D day=${env.DAY} -mapper 'printenv day'"
    reducer = "-reducer", "sh -c 'test -e ready && cat'"
    monkeypatch.setenv("DAY", "1")
    assert hadoop.status(flags, *reducer) == 1
    hadoop.write("ready", "")
    monkeypatch.setenv("DAY", "2")
    assert hadoop.status(flags, *reducer) == 3


def test_programs_in_archives_are_executable(hadoop):
    flags, lines = cases.write_programs()
    assert hadoop.lines(flags) == lines


def test_shipped_files_keep_their_modes_and_only_copies_become_executable(hadoop):
    hadoop.write("map.sh", "#!/bin/sh\ncat")
    flags = f"-files map.sh,in,local://{os.getcwd()}/map.sh#copy -mapper"
    assert hadoop.parts(flags, "sh -c 'sh map.sh | ./copy'") == [b"k\tv\n"]
    assert not os.access("map.sh", os.X_OK) and not os.access("in", os.X_OK)


def test_counters_are_parsed_and_a_reducer_with_no_input_adds_none(hadoop):
    hadoop.write("said", cases.REPORTS)
    hadoop.parts("-numReduceTasks 2 -reducer", "sh -c 'cat said >&2; cat'")
    counters = fm.last_run().counters
    assert {name: counters[name] for name in counters if name[0] == "g"} == cases.COUNTERS


@pytest.mark.parametrize(
    ("flags", "text", "expected"),
    [
        ("-mapper cat -mapper false -numReduceTasks 1 -numReduceTasks 2", b"a", b"a\t\n"),
        ("-D stream.jobconf.truncate.limit=2 -D a=xyz -mapper 'printenv a'", b"", b"xy\t\n"),
        ("-D mapred.input.dir=in", b"a", b"a\t\na\t\n"),
        (
            "-D stream.num.map.output.key.fields=3 -combiner cat -reducer cat",
            b"a\nb\t\xff\nc\t1\t2\t3\t4",
            b"a\t\nb\t\xff\t\nc\t1\t2\t3\t4\n",
        ),
        ("KV -D stream.map.input.field.separator=+ -reducer cat", b"a\tb", b"a\tb\n"),
        ("KV -D key.value.separator.in.input.line=é", b"\xc3\xa9\xe9b", b"\xc3\xa9\tb\n"),
        (
            "-reducer aggregate",
            "StringValueMax:s\t😀\nStringValueMax:s\t￥",
            b"s\t\xef\xbf\xa5\n",
        ),
    ],
)
def test_small_rules(hadoop, flags, text, expected):
    hadoop.write("in", text)
    assert hadoop.parts(flags.replace("KV", "-inputformat KeyValueTextInputFormat")) == [expected]
