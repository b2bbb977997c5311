"""flowmr gives Hadoop's part files, counters and exit code.

Hadoop leaves the order of a key's values undefined, so here they are equal, or summed.
"""

import bz2
import gzip
import random
import shutil

import pytest
from support import streaming_cases as cases

pytestmark = pytest.mark.services

LIB = "org.apache.hadoop.mapred.lib"
PARTITIONER = f"-partitioner {LIB}.KeyFieldBasedPartitioner"
COMPARATOR = f"-D mapreduce.job.output.key.comparator.class={LIB}.KeyFieldBasedComparator"
COMPRESS = "-D mapred.output.compress=true -D mapred.output.compression.codec=org.apache.hadoop.io"
PAIRS = "-inputformat KeyValueTextInputFormat"
BOM = b"\xef\xbb\xbf"
WORDS = r"""awk '{ for (i = 1; i <= NF; i++) print $i "\t1" }'"""
SUM = r"""awk '$1 "" != k { if (NR > 1) print k "\t" n; k = $1 ""; n = 0 } { n += $2 }
    END { if (NR) print k "\t" n }'"""
TEXT = [b"a", b"Z", b"\0", "é".encode(), "😀".encode(), b" ", b"-", b".", b"0", b"12"]


def awkward_lines(pieces):
    """Each begins with its own number, so no two keys tie. Then come some with no separator."""
    rng = random.Random(1)
    rests = (b"".join(rng.choices(pieces, k=rng.randrange(8))) for _ in range(200))
    lines = [b"%d_%b" % (n * 7, rest) for n, rest in enumerate(rests)]
    lines += [b"", b"", b"\xff\xfe", BOM, b" ", b"same", b"same"]
    return BOM + b"".join(line + rng.choice([b"\n", b"\r\n", b"\r"]) for line in lines) + b"end"


@pytest.mark.parametrize(
    "flags",
    [
        "-mapper cat",
        "-mapper cat -reducer cat -numReduceTasks 3",
        "-mapper cat -combiner cat -reducer uniq -numReduceTasks 2",
        f"-mapper cat -reducer {LIB}.IdentityReducer -io text -outputformat"
        " org.apache.hadoop.mapred.TextOutputFormat -inputformat TextInputFormat",
        "-mapper cat -reducer NONE",
        "-mapper cat -reducer false -numReduceTasks 0",
        "-D mapred.reduce.tasks=2 -D mapreduce.job.maps=3 -mapper cat",
        "-D mapreduce.job.maps=3 -D mapred.min.split.size=900 -D mapred.max.split.size=1000"
        " -mapper cat",
        "-mapper cat -mapper false -jobconf mapreduce.job.reduces=2",
        "-D n=2 -D mapred.reduce.tasks=${n} -D a=in -D b=out -input ${a} -output ${b} -mapper cat",
        "-D stream.num.map.output.key.fields=3 -mapper cat -numReduceTasks 3",
        "-D stream.num.map.output.key.fields=3 -mapper cat -combiner cat -reducer cat"
        " -numReduceTasks 3",
        "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=2"
        " -mapper cat -reducer cat -numReduceTasks 2",
        "-D stream.map.output.field.separator=:: -D stream.num.map.output.key.fields=2 -mapper cat",
        "-D stream.map.output.field.separator=é -mapper cat -reducer NONE",
        "-D stream.reduce.input.field.separator=→ -mapper cat -reducer cat",
        "-D stream.reduce.output.field.separator=. -D stream.num.reduce.output.key.fields=2"
        " -mapper cat -reducer cat",
        "-D mapreduce.output.textoutputformat.separator=, -mapper cat -reducer cat",
        "-D 'mapred.textoutputformat.separator= ' -mapper cat -reducer NONE",
        f"{PAIRS} -mapper cat -numReduceTasks 2",
        f"-D key.value.separator.in.input.line=.x -D stream.map.input.field.separator=+ {PAIRS}"
        " -mapper cat",
        f"-D key.value.separator.in.input.line=é {PAIRS} -mapper cat",
        "-D stream.map.output=text -D stream.map.input.field.separator=+"
        f" -D stream.num.map.output.key.fields=2 {PAIRS} -reducer cat -numReduceTasks 2",
        f"{COMPRESS}.compress.GzipCodec -mapper cat -numReduceTasks 2",
        f"{COMPRESS}.compress.BZip2Codec -mapper cat -reducer NONE",
        f"{PARTITIONER} -mapper cat -numReduceTasks 3",
        r"""-mapper "tr . '\r'" -reducer NONE""",
        r"""-mapper cat -reducer "tr . '\r'" """,
    ],
)
def test_awkward_lines(oracle, flags):
    oracle.write("in", awkward_lines([*TEXT, b"\t", b"\t", b":", b"::", b"\xff", b"\xe9"]))
    assert len(oracle.check(flags)) > 200


@pytest.mark.parametrize("combiner", [(), ("-combiner", SUM)], ids=["plain", "combined"])
def test_a_word_count_over_plain_compressed_and_empty_files(oracle, combiner):
    rng = random.Random(1)
    text = " ".join(f"{rng.choice('aZé中')}{rng.randrange(99)}" for _ in range(3000)).encode()
    oracle.write("in/a", text)
    oracle.write("in/b.gz", gzip.compress(BOM + text + b"\r") + gzip.compress(b"\nmore"))
    oracle.write("in/c.bz2", bz2.compress(BOM + text))
    for name, content in {"empty": b"", "bom": BOM, "_skipped": b"x", ".skipped": b"x"}.items():
        oracle.write(f"in/{name}", content)
    assert oracle.check("-numReduceTasks 3", "-mapper", WORDS, "-reducer", SUM, *combiner)


@pytest.mark.parametrize(
    "option",
    [
        "num.key.fields.for.partition=2",
        "mapred.text.key.partitioner.options=-k2,2",
        *(
            f"mapreduce.partition.keypartitioner.options={keys}"
            for keys in ("-k2", "-k1.2,1.5", "-k2.2,3.1", "-k3,3 -k1,1", "-k2,1", "-k1,9")
        ),
    ],
)
def test_partitions_by_key_fields(oracle, option):
    rng = random.Random(1)
    keys = (b"".join(rng.choices([*TEXT, b",", b","], k=rng.randrange(8))) for _ in range(300))
    oracle.write("in", b"\n".join(keys))
    flags = f"-D map.output.key.field.separator=, -D '{option}' {PARTITIONER} -numReduceTasks 3"
    assert oracle.check(f"{flags} -mapper cat")


@pytest.mark.parametrize(
    "options",
    [
        "-k1,1n -k3,3",
        "-k1,1nr -k3,3",
        "-k2,2 -k1,1n -k3",
        "-k2,2r -k3,3nr",
        "-r -k 2,2 -k1,1n -k3,3",
        "-n -k1,1 -k3,3",
        "-k2.1,2.2 -k3.2,3.3 -k3",
        "-k2",
        "-r",
    ],
)
def test_order_by_key_fields(oracle, options):
    rng = random.Random(1)
    numbers = ["0", "1", "-1", "1.5", "-1.5", "1.05", "-0.001", ".25", "-.75", "007"]
    numbers += ["9", "10", "-9", "-10", "100", "9" * 20]
    words = [b"", b"a", b"ab", b"abc", b"\0", b"Z", b"\xff", "é".encode()]
    rows = [(rng.choice(numbers).encode(), rng.choice(words), n) for n in range(100, 400)]
    oracle.write("in", b"".join(b"%b:%b:%d\tv\n" % row for row in rng.sample(rows, len(rows))))
    flags = "-D mapreduce.map.output.key.field.separator=:"
    flags += f" -D 'mapreduce.partition.keycomparator.options={options}'"
    assert oracle.check(f"{COMPARATOR} {flags} -mapper cat -reducer cat")


def test_a_secondary_sort_with_ties(oracle):
    rng = random.Random(1)
    oracle.write(
        "in", "".join(f"u{rng.randrange(9)}\t{rng.randint(-9, 9)}\tv\n" for _ in range(300))
    )
    assert oracle.check(
        f"{COMPARATOR} -D 'mapred.text.key.comparator.options=-k1,1 -k2,2nr'"
        " -D stream.num.map.output.key.fields=2 -D mapred.text.key.partitioner.options=-k1,1"
        f" {PARTITIONER} -numReduceTasks 2 -mapper cat -combiner cat -reducer 'uniq -c'"
    )


def test_the_aggregate_reducer(oracle):
    values = {
        "DoubleValueSum": ["1.5 -0.25", "1e7 5e6", "0.0001", "-0.0", "NaN", "1e999", "0.1 0.2"],
        "LongValueSum": ["1 -2 +3", "9223372036854775807"],
        "LongValueMax": ["-5 -7", "9 10"],
        "LongValueMin": ["9 10"],
        "StringValueMax": ["9 10", "😀 ￥ z"],
        "StringValueMin": ["9 10", "😀 ￥"],
        "UniqValueCount": ["a b a "],
        "ValueHistogram": ["x y\t2 y z\t5 q", "a\tb\t3"],
    }
    lines = [
        f"{function}:{function}:{n}\t{value}"
        for function, groups in values.items()
        for n, group in enumerate(groups)
        for value in group.split(" ")
    ]
    oracle.write("in", "\n".join(lines))
    theirs, ours = oracle.run_both("-mapper cat -reducer aggregate -numReduceTasks 2")
    # Only Hadoop combines here, so its reducers read fewer records.
    assert ours.files == theirs.files and theirs.status == 0


@pytest.mark.parametrize(
    "flags",
    [
        "-mapper cat -numReduceTasks 3 -lazyOutput",
        "-mapper true -reducer NONE -lazyOutput",
        "-mapper cat -numReduceTasks 3 -reducer \"sh -c 'cat; echo end'\"",
        "-input empty -mapper 'echo ran' -reducer NONE",
        "-input hidden -mapper 'echo ran'",
        "-input hidden -mapper 'echo ran' -reducer NONE",
        "-D mapred.input.dir=in -input in,in/ -input d/a -mapper cat",
        "-D mapreduce.input.fileinputformat.input.dir.recursive=true -input d -mapper cat",
        "-D stream.non.zero.exit.is.failure=false -mapper \"sh -c 'cat; exit 3'\"",
        "-D stream.jobconf.truncate.limit=2 -D a=xyz -mapper 'printenv a'",
        "-files d/a#alias,d -mapper 'cat alias d/sub/b'",
        "-file d/map.sh -mapper map.sh",
        "-cacheFile d/a#alias -cacheArchive d.zip#z -mapper 'cat alias z/sub/b'",
    ],
)
def test_inputs_outputs_and_shipped_files(oracle, flags):
    files = {
        "in": "a\n",
        "empty": "",
        "hidden/_x": "x",
        "d/a": "b\n",
        "d/sub/b": "c",
        "d/_y/z": "z",
    }
    for name, content in (files | {"d/map.sh": "echo mapped"}).items():
        oracle.write(name, content)
    shutil.make_archive("d", "zip", "d")
    oracle.check(flags)


@pytest.mark.parametrize(
    "flags",
    [
        "-mapper false",
        "-mapper cat -combiner false",
        "-mapper cat -reducer false",
        "-mapper no-such-program",
        "-mapper 'head -1'",
        "-mapper cat -reducer 'head -1'",
        "-mapper cat -reducer aggregate",
    ],
)
def test_a_job_that_fails(oracle, flags):
    oracle.write("in", "a line of text\n" * 50_000)
    oracle.check(flags, status=1)


def test_commands_are_split_without_a_shell(oracle):
    oracle.write("in", "a\n")
    mapper = r"""printf '[%s]\n' "it's"  $HOME ${user.name} | a\ b '' a'b'c"""
    assert len(oracle.check("-reducer NONE -mapper", mapper)) == 9


@pytest.mark.parametrize(
    "role", ["-reducer NONE -mapper", "-mapper cat -numReduceTasks 2 -reducer"]
)
def test_a_tasks_own_variables(oracle, role):
    oracle.write("in", "a\nb\n")
    names = "mapreduce_task_(partition|ismap)|mapred_task_(partition|is_map)|mapreduce_job_reduces"
    names += "|(mapreduce_)?map_input_(start|length)"
    assert oracle.check(role, f"sh -c 'env | grep -E \"^({names})=\" | sort'")


@pytest.mark.parametrize(("pattern", "names"), cases.GLOBS.items())
def test_globs(oracle, pattern, names):
    for name in cases.GLOB_FILES:
        oracle.write(f"g/{name}", name)
    assert oracle.check("-mapper cat -input", pattern) == [f"{name}\t" for name in names.split()]


def test_properties_and_variables_are_expanded(oracle):
    oracle.write("in", "a\n")
    assert oracle.check("", *cases.VARIABLES_FLAGS) == cases.VARIABLES


def test_shipped_programs_are_executable(oracle):
    oracle.write("in", "a\n")
    flags, lines = cases.write_programs()
    assert oracle.check(flags) == lines


def test_counters(oracle):
    oracle.write("in", "a\n")
    oracle.write("said", cases.REPORTS)
    reporter = "sh -c 'cat said >&2; cat'"
    theirs, ours = oracle.run_both("-numReduceTasks 2", "-mapper", reporter, "-reducer", reporter)
    assert ours == theirs
    assert theirs.counters.items() > {(name, 2 * n) for name, n in cases.COUNTERS.items()}
