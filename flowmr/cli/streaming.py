"""`flowmr streaming`: Hadoop Streaming's flags, its exit codes, and its report of counters."""

import argparse
import signal
import sys
from functools import partial
from itertools import groupby
from typing import Any, NoReturn

from flowmr.cli.flags import add_flags, apply_flags
from flowmr.cli.user_errors import print_error
from flowmr.errors import ConfigError, FlowError, InputError, OutputError
from flowmr.hadoop.properties import parse_cmdenv
from flowmr.hadoop.submit import OutputExists, Request, submit

_EXAMPLES = """\
examples:
  flowmr streaming -input books -output counts -mapper ./map.py -reducer ./reduce.py
  flowmr streaming -files wc.py -input books -output counts -numReduceTasks 4 \\
      -mapper 'python wc.py map' -combiner 'python wc.py sum' -reducer 'python wc.py sum'

exit codes: 1 the job failed, 2 bad input, 3 bad configuration, 4 the output exists, 5 other I/O"""

_EXIT_CODES = {InputError: 2, ConfigError: 3, OutputExists: 4, OutputError: 5, OSError: 5}
# Flags that only set properties: their value's name, their meaning, and the properties.
_PROPERTY_FLAGS = {
    "numReduceTasks": ("N", "parts, each with a reducer (default 1)", ["mapreduce.job.reduces"]),
    "partitioner": ("CLASS", "KeyFieldBasedPartitioner", ["mapred.partitioner.class"]),
    "inputformat": ("CLASS", "KeyValueTextInputFormat", ["mapred.input.format.class"]),
    "outputformat": ("CLASS", "TextOutputFormat", ["mapred.output.format.class"]),
    "io": ("text", "text", ["stream.map.output", "stream.reduce.output"]),
}


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. `flowmr streaming --help` lists what is supported.")


class _StoreFirst(argparse.Action):
    """As in Hadoop, a flag that is repeated keeps its first value."""

    def __call__(self, parser: Any, parsed: Any, value: Any, option_string: Any = None) -> None:
        if (first := getattr(parsed, self.dest)) is None:
            setattr(parsed, self.dest, value)
        elif value != first:
            print(f"warning: as in Hadoop, only the first {option_string} counts", file=sys.stderr)


def main(arguments: list[str]) -> int:
    # Schedulers stop a job with SIGTERM. Leaving by an exception removes what it has staged.
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        parsed = _parser().parse_args(arguments)
        apply_flags(parsed)
        counters = submit(_make_request(parsed))
    except (FlowError, OSError) as error:
        print_error(error)
        return next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), 1)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    _print_counters(counters)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="flowmr streaming",
        usage="%(prog)s -input PATH -output DIR [-mapper COMMAND] [-reducer COMMAND] [FLAGS...]",
        description="Run a Hadoop Streaming job on this machine.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        add_help=False,
    )
    add = parser.add_argument

    def add_list(*names: str, metavar: str, help: str, required: bool = False) -> None:
        add(*names, metavar=metavar, help=help, action="extend", nargs="+", required=required)

    add_one = partial(add, action=_StoreFirst)

    add("-h", "-help", "--help", action="help", help="show this text and exit")
    add_list("-input", metavar="PATH", help="files, directories or globs", required=True)
    add_one("-output", metavar="DIR", help="a directory that does not exist yet", required=True)
    add_one("-mapper", metavar="COMMAND", help="run once for each split (default: the identity)")
    add_one("-combiner", metavar="COMMAND", help="run on each mapper's sorted output")
    add_one("-reducer", metavar="COMMAND", help="run once for each part; or NONE, or aggregate")
    add_list("-files", "-file", "-cacheFile", metavar="PATH[#NAME]", help="link these for tasks")
    add_list("-archives", "-cacheArchive", metavar="PATH[#NAME]", help="unpack and link these")
    add_list("-cmdenv", metavar="NAME=VALUE", help="set a variable for the commands")
    add_list("-D", "-jobconf", metavar="NAME=VALUE", help="set a job property")
    for name, (metavar, meaning, _) in _PROPERTY_FLAGS.items():
        add_one(f"-{name}", metavar=metavar, help=meaning)
    add("-lazyOutput", action="store_true", help="leave out empty parts")
    # These cannot change a result.
    add("-verbose", action="store_true", help=argparse.SUPPRESS)
    add("-libjars", "-mapdebug", "-reducedebug", help=argparse.SUPPRESS)
    add("-fs", "-jt", choices=["local", "file:///"], help=argparse.SUPPRESS)
    add_flags(parser)
    return parser


def _make_request(parsed: argparse.Namespace) -> Request:
    if parsed.reducers and parsed.numReduceTasks not in (None, parsed.reducers):
        raise ConfigError("--reducers and -numReduceTasks mean the same here. Give one of them.")
    parsed.numReduceTasks = parsed.reducers or parsed.numReduceTasks
    properties = [*(parsed.D or ()), *["stream.lazy.output=true"] * parsed.lazyOutput]
    for flag, (_, _, names) in _PROPERTY_FLAGS.items():
        if (value := getattr(parsed, flag)) is not None:
            properties += [f"{name}={value}" for name in names]
    return Request(
        parsed.input,
        parsed.output,
        parsed.mapper,
        parsed.combiner,
        parsed.reducer,
        parsed.files or (),
        parsed.archives or (),
        _collect_variables(parsed.cmdenv or []),
        properties,
    )


def _collect_variables(arguments: list[str]) -> dict[str, str]:
    for argument in arguments:
        if not parse_cmdenv(argument):
            raise ConfigError(f"-cmdenv needs name=value, not {argument!r}")
        if not all(map(parse_cmdenv, filter(None, argument.split(" ")))):
            names = ", ".join(parse_cmdenv(argument))
            print(f"warning: as in Hadoop, a space ends a value: -cmdenv {names}", file=sys.stderr)
    return parse_cmdenv(" ".join(arguments))


def _print_counters(counters: dict[str, int]) -> None:
    """In the layout of Hadoop's client, which people's scripts read."""
    rows = sorted((*counter.split(","), amount) for counter, amount in counters.items())
    lines = [f"Counters: {len(rows)}"]
    for group, members in groupby(rows, lambda row: row[0]):
        lines += [f"\t{group}", *(f"\t\t{name}={amount}" for _, name, amount in members)]
    print(*lines, sep="\n", file=sys.stderr)
