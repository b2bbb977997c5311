"""The manual's "Where it differs from Hadoop", with both sides of each difference."""

import pytest

pytestmark = pytest.mark.services

LIB = "org.apache.hadoop.mapred.lib"
AGGREGATE = "-mapper cat -reducer aggregate"


@pytest.mark.parametrize(
    ("flags", "statuses"),
    [
        ("-input missing", (5, 2)),
        ("-input .", (5, 2)),
        ("-numReduceTasks many", (1, 3)),
        ("-files absent", (1, 3)),
        ("-output in", (5, 4)),
        ("-output in/a/out", (1, 5)),
        ("-input in/_b", (5, 0)),
        ("-input in/[c]", (5, 0)),
        ("-input in/**/a", (5, 0)),
    ],
)
def test_exit_codes(oracle, flags, statuses):
    for name in ("a", "_b", "[c]"):
        oracle.write(f"in/{name}", "a\n")
    assert tuple(each.status for each in oracle.run_both(f"{flags} -mapper cat")) == statuses


@pytest.mark.parametrize(
    ("flags", "text", "hadoops", "flowmrs"),
    [
        ("", b"b\na\n", [b"0\tb\n2\ta\n"], [b"a\t\nb\t\n"]),
        ("-mapper cat", b"k\t1\nk\t2\n", [b"k\t2\nk\t1\n"], [b"k\t1\nk\t2\n"]),
        ("-D mapred.textoutputformat.separator= -mapper cat", b"a", [b"a\t\n"], [b"a\n"]),
        ("-mapper cat -combiner 'sort -r'", b"a\nb\n", [b"b\t\na\t\n"], [b"a\t\nb\t\n"]),
        (
            f"-D mapred.output.key.comparator.class={LIB}.KeyFieldBasedComparator"
            " -D map.output.key.field.separator=:: -D mapred.text.key.comparator.options=-k3,3"
            " -mapper cat",
            b"a::b::12\na::b::21\n",
            [b"a::b::21\t\na::b::12\t\n"],
            [b"a::b::12\t\na::b::21\t\n"],
        ),
        (AGGREGATE, b"LongValueSum:\xff\t1", [b"\xef\xbf\xbd\t1\n"], [b"\xff\t1\n"]),
        (
            AGGREGATE,
            b"LongValueSum:n\t%d\n" % 2**62 * 2,
            [b"n\t%d\n" % -(2**63)],
            [b"n\t%d\n" % 2**63],
        ),
        (
            f"-D num.key.fields.for.partition=1 -partitioner {LIB}.KeyFieldBasedPartitioner"
            " -numReduceTasks 2 -mapper cat",
            b"\xfe",
            [b"", b"\xfe\t\n"],
            [b"\xfe\t\n", b""],
        ),
    ],
)
def test_parts(oracle, flags, text, hadoops, flowmrs):
    oracle.write("in", text)
    parts = [list(each.files.values())[1:] for each in oracle.run_both(flags)]
    assert parts == [hadoops, flowmrs]


def test_hadoop_numbers_map_tasks_from_the_largest(oracle):
    oracle.write("in/a", "a\n")
    oracle.write("in/b", "larger\n")
    theirs, ours = oracle.run_both("-mapper cat -reducer NONE")
    assert (theirs.files["part-00000"], ours.files["part-00000"]) == (b"larger\t\n", b"a\t\n")
    assert sorted(theirs.files.values()) == sorted(ours.files.values())
