import bz2
import gzip
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import flowmr as fm

WORDS = r"""awk '{ for (i = 1; i <= NF; i++) print $i "\t1" }'"""
SUM = r"""awk '$1 "" != k { if (NR > 1) print k "\t" n; k = $1 ""; n = 0 } { n += $2 }
    END { if (NR) print k "\t" n }'"""
COUNTING = "-mapper", WORDS, "-reducer", SUM
KEY_FIELDS = "-partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"


def prose(lines):
    rng = random.Random(1)
    words = [f"{rng.choice('aZé中')}{n}" for n in range(500)]
    return "".join(" ".join(rng.choices(words, k=8)) + "\n" for _ in range(lines)).encode()


def counted(text, reducers):
    parts = [b""] * reducers
    for word, count in sorted(Counter(text.split()).items()):
        total = 1
        for byte in memoryview(word).cast("b"):
            total = 31 * total + byte
        parts[total % 2**31 % reducers] += b"%b\t%d\n" % (word, count)
    return parts


@pytest.mark.parametrize(
    ("flags", "reducers"),
    [
        ("", 1),
        ("-numReduceTasks 3 --chunk-size 20KB", 3),
        ("-D mapred.reduce.tasks=7 -Dmapreduce.job.maps=5 --engine inline --no-native", 7),
        ("--reducers 2 --mappers 3 --buffer 1 --reader multiplex --chunk-size 30KB", 2),
        ("-numReduceTasks 2 --checkpoint saved", 2),
    ],
)
@pytest.mark.parametrize("combiner", [(), ("-combiner", SUM)], ids=["plain", "combined"])
def test_each_key_lands_in_hadoops_part_in_byte_order(hadoop, flags, reducers, combiner):
    hadoop.write("in", text := prose(2000))
    assert hadoop.parts(flags, *COUNTING, *combiner) == counted(text, reducers)


@pytest.mark.parametrize("combiner", [(), ("-combiner", SUM)], ids=["plain", "combined"])
def test_a_sort_past_memory_spills_and_leaves_nothing(hadoop, combiner):
    hadoop.write("in", text := prose(15_000))
    flags = "--memory 1MB --temp-dir spill -numReduceTasks 2"
    assert hadoop.parts(flags, *COUNTING, *combiner) == counted(text, 2)
    assert fm.last_run().spilled_bytes and not os.listdir("spill")


@pytest.mark.parametrize("flags", ["", "--checkpoint saved"])
def test_one_reducer_sees_a_whole_partition(hadoop, flags):
    hadoop.write("in", prose(20_000))
    assert [int(line) for line in hadoop.lines(f"{flags} -reducer 'wc -l'")] == [20_000]


def test_bytes_pass_untouched_and_any_line_end_ends_a_line(hadoop):
    hadoop.write("in", b"\xef\xbb\xbf\xff\t\xfe\r\n2\tb\r10\t\x00\n\n2\ta\tz\nbare")
    expected = b"\t\n10\t\x00\n2\tb\n2\ta\tz\nbare\t\n\xff\t\xfe\n"
    assert hadoop.parts("-mapper cat -reducer cat") == [expected]


def test_a_lone_cr_ends_a_line_of_output_too(hadoop):
    hadoop.write("in", "")
    assert hadoop.parts("-mapper", r"printf 'b\ra\r\nc'") == [b"a\t\nb\t\nc\t\n"]


@pytest.mark.parametrize("flags", ["-reducer NONE", "-numReduceTasks 0 -reducer false"])
def test_a_map_only_job_keeps_order_and_has_a_part_for_each_split(hadoop, flags):
    hadoop.write("in/a", "z\na\tb\n")
    hadoop.write("in/b", "")
    hadoop.write("in/c.gz", gzip.compress(b"c\n"))
    assert hadoop.parts(f"{flags} -mapper cat") == [b"z\t\na\tb\n", b"", b"c\t\n"]


@pytest.mark.parametrize("size", [7, 20, 64])
def test_lines_do_not_depend_on_where_splits_end(hadoop, size):
    lines = [f"{n}\t{'é' * (n * 7 % 30)}" for n in range(12)]
    hadoop.write("in", "\r\n".join(lines))
    assert hadoop.lines(f"-reducer NONE --chunk-size {size}") == lines


def test_a_reducer_with_no_input_runs_but_is_not_heard(hadoop):
    hadoop.write("in", "a\n")
    reducer = "sh -c 'touch ran$mapreduce_task_partition; cat; echo end'"
    assert hadoop.parts("-numReduceTasks 3 -reducer", reducer) == [b"", b"", b"a\t\nend\t\n"]
    assert len(list(Path().glob("ran?"))) == 3


@pytest.mark.parametrize(("text", "names"), [("a\n", ["part-00002"]), ("", [])])
def test_lazy_output_leaves_out_empty_parts(hadoop, text, names):
    hadoop.write("in", text)
    assert hadoop.status("-numReduceTasks 3 -lazyOutput") == 0
    assert sorted(os.listdir("out")) == ["_SUCCESS", *names]


def test_a_part_is_never_cut_in_two(hadoop, monkeypatch):
    monkeypatch.setattr("flowmr.io.commit.staged_files.FILE_BYTES", 10)
    hadoop.write("in", prose(10_000))
    assert len(hadoop.parts()) == 1


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "a.b\tc,d\nb\t\n"),
        ("-reducer cat -D stream.reduce.input.field.separator=+", "a.b+c,d\t\nb+\t\n"),
        ("-reducer cat -D stream.reduce.output.field.separator=,", "a.b\tc\td\nb\t\t\n"),
        ("-reducer cat -D stream.num.reduce.output.key.fields=2", "a.b\tc,d\t\nb\t\t\n"),
        ("-reducer cat -D mapreduce.output.textoutputformat.separator=", "a.bc,d\nb\n"),
        ("-combiner cat -D mapred.textoutputformat.separator=→", "a.b→c,d\nb→\n"),
    ],
)
def test_separators_and_key_fields(hadoop, flags, expected):
    hadoop.write("in", "b\na.b.c,d\n")
    fields = "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=2"
    assert hadoop.parts(f"{fields} -mapper cat {flags}") == [expected.encode()]


@pytest.mark.parametrize(
    "flags",
    [
        "-D mapreduce.partition.keypartitioner.options=-k1,1",
        "-D num.key.fields.for.partition=1 -combiner cat",
    ],
)
def test_a_secondary_sort(hadoop, flags):
    hadoop.write("in", "b\t2\tw\na\t2\tx\nb\t1\ty\na\t1\tz\n")
    parts = hadoop.parts(
        f"{flags} {KEY_FIELDS} -D stream.num.map.output.key.fields=2 -numReduceTasks 2 -reducer cat"
    )
    assert parts == [b"b\t1\ty\nb\t2\tw\n", b"a\t1\tz\na\t2\tx\n"]


def test_key_value_input(hadoop):
    hadoop.write("in", "a=b=c\nd\n")
    flags = "-inputformat KeyValueTextInputFormat -D key.value.separator.in.input.line=="
    assert hadoop.lines(flags, "-mapper", r"tr '\t' _") == ["a_b=c\t", "d_\t"]


def test_compressed_output(hadoop):
    hadoop.write("in", "a\tb\n")
    codec = "mapred.output.compression.codec=org.apache.hadoop.io.compress.BZip2Codec"
    assert hadoop.status(f"-D mapred.output.compress=true -D {codec} -numReduceTasks 2") == 0
    parts = [bz2.decompress(Path(f"out/part-0000{n}.bz2").read_bytes()) for n in (0, 1)]
    assert parts == [b"a\tb\n", b""]


def test_the_aggregate_reducer(hadoop):
    values = {
        "DoubleValueSum:big": ["1e7", "5e6"],
        "DoubleValueSum:small": ["1.5", "2"],
        "LongValueMax:max": ["9", "10"],
        "LongValueMin:min": ["9", "-10"],
        "LongValueSum:a:b": ["1", "2"],
        "StringValueMax:last": ["9", "10"],
        "UniqValueCount:kinds": ["x", "y", "x"],
        "ValueHistogram:h": ["x", "y\t2", "y"],
    }
    hadoop.write("in", "".join(f"{key}\t{each}\n" for key in values for each in values[key]))
    expected = (
        "big\t1.5E7 small\t3.5 max\t10 min\t-10 a:b\t3 last\t9 kinds\t2 h\t2\t1\t3\t3\t2.0\t1.0"
    )
    assert hadoop.lines("-reducer aggregate") == expected.split(" ")


@pytest.mark.parametrize("role", ["-mapper", "-reducer"])
def test_a_worker_death_changes_neither_output_nor_counters(hadoop, role):
    hadoop.write("in", text := prose(500))
    hadoop.write(
        "fragile.sh",
        "echo reporter:counter:g,tasks,1 >&2; cat\n"
        "if [ $mapreduce_task_partition = 1 ] && mkdir died 2>/dev/null; then kill -9 $PPID; fi",
    )
    lines = hadoop.lines(f"{role} fragile.sh -numReduceTasks 2 -D mapreduce.job.maps=2")
    assert sorted(lines) == sorted(f"{line}\t" for line in text.decode().splitlines())
    assert (fm.last_run().retries, fm.last_run().counters["g,tasks"]) == (1, 2)


def test_a_job_goes_on_from_its_checkpoint(hadoop, monkeypatch):
    monkeypatch.setattr("flowmr.runtime.checkpoint.epochs.SHORTEST_SECONDS", 0)
    hadoop.write("in", text := prose(500))
    reducer = "sh -c 'test -e ready && cat'"
    flags = (
        "--checkpoint saved -D mapreduce.job.maps=4 -reducer",
        reducer,
        "-mapper",
        "sh -c 'tee -a seen'",
    )
    assert hadoop.status(*flags) == 1
    Path("ready").touch()
    assert hadoop.lines(*flags) == sorted(f"{line}\t" for line in text.decode().splitlines())
    assert os.path.getsize("seen") < 2 * len(text)


def test_the_example_for_people_who_are_moving(hadoop):
    page = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text()
    [flags] = re.findall(r"(?m)^flowmr streaming (.*)", page)
    hadoop.write("play.txt", "to be or\nnot to be\n")
    assert hadoop.status(flags) == 0
    assert Path("words/part-00000").read_text() == "be\t\nnot\t\nor\t\nto\t\n"


def test_a_job_written_with_mrjob(hadoop):
    shutil.copy(Path(__file__).parents[2] / "perf" / "scripts" / "mrjob_wordcount.py", "job.py")
    hadoop.write("in", text := prose(300))
    commands = [
        word
        for role in ("mapper", "combiner", "reducer")
        for word in (f"-{role}", f"'{sys.executable}' job.py --step-num=0 --{role}")
    ]
    lines = hadoop.lines("-files job.py -numReduceTasks 2", *commands)
    inline = subprocess.run(
        [sys.executable, "job.py", "--no-conf", "--local-tmp-dir", "tmp", "in"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert sorted(lines) == sorted(inline.stdout.splitlines())
    assert sum(int(line.split("\t")[1]) for line in lines) == len(text.split())
