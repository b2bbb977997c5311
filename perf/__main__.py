"""Run flowmr and its peers on the same input, check that they agree, and compare their times.

examples:
  python -m perf --list
  python -m perf --scale 0.01 --runs 1 --quick
  python -m perf 'wordcount*' --input big.txt --json results.json
  python -m perf wordcount --sweep chunk_size=1MB,32MB --sweep reader=parallel,multiplex
  python -m perf wordcount --peer 'mine=./count --threads {cores} {input}'

To add a case, put it in the CASES of a file in perf/cases/.
"""

import argparse
import importlib
import importlib.util
import itertools
import pkgutil
import shlex
import sys
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from pathlib import Path

import pyperf

from flowmr.config.options import Options
from perf import report
from perf.case import Case, Program
from perf.harness import Harness, SweepPoint
from perf.process import ROOT
from perf.store import InputStore


def all_cases() -> list[Case]:
    found = pkgutil.walk_packages([str(ROOT / "perf/cases")], prefix="perf.cases.")
    modules = [importlib.import_module(each.name) for each in found]
    return [case for module in modules for case in getattr(module, "CASES", ())]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m perf", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument

    def add_many(flag: str, metavar: str, help: str) -> None:
        add(flag, metavar=metavar, action="append", default=[], help=f"{help} (repeatable)")

    add("cases", nargs="*", metavar="CASE", help="names or patterns (default: all)")
    add("--list", action="store_true", help="list the cases with their datasets and peers")
    add("--generate", action="store_true", help="only make the inputs, and print their paths")
    add_many("--input", "[DATASET=]FILE", "in place of a dataset; by default the first case's")
    add("--data", type=Path, default=ROOT / "build/perf", metavar="DIR", help="keeps the inputs")
    add("--scale", type=float, default=1, help="the inputs' size as a share of full size")
    add("--runs", type=int, default=3, help="of each program; the median counts (default: 3)")
    add("--quick", action="store_true", help="skip the slow peers")
    add_many("--skip", "PEER", "a name or pattern of peers to leave out")
    add_many("--peer", "NAME=COMMAND", "one more peer; it may use {input}, {output} and {cores}")
    add_many("--sweep", "OPTION=A,B", "try these values of a flowmr option")
    add("--memory", action="store_true", help="sample peak memory in every case (it costs time)")
    add("--json", metavar="FILE", help="write the results in pyperf's format")
    return parser


def pick_cases(patterns: list[str]) -> list[Case]:
    cases, picked = all_cases(), {}
    for pattern in patterns or ["*"]:
        matches = {case.name: case for case in cases if fnmatchcase(case.name, pattern)}
        if not matches:
            raise ValueError(f"no case matches {pattern!r}; see --list")
        picked |= matches
    return list(picked.values())


def is_installed(needed: str) -> bool:
    return Path(needed).is_dir() if "/" in needed else bool(importlib.util.find_spec(needed))


def pick_peers(case: Case, args: argparse.Namespace) -> Case:
    peers = []
    for peer in case.peers:
        if (args.quick and peer.slow) or any(fnmatchcase(peer.name, skip) for skip in args.skip):
            continue
        if peer.needs and not is_installed(peer.needs):
            print(f"{case.name}: {peer.needs} is not installed, so {peer.name} is left out")
            continue
        peers.append(peer)
    for name, command in (assignment("--peer", text) for text in args.peer):
        peers.append(Program(name, shlex.split(command), checked=False))
    return replace(case, peers=peers)


def given_inputs(texts: list[str], cases: list[Case]) -> dict[str, Path]:
    names = list(dict.fromkeys(case.dataset.name for case in cases if case.dataset))
    given = {}
    for text in texts:
        name, _, file = text.partition("=")
        if name not in names or not file:
            name, file = next(iter(names), ""), text
        if not name or not Path(file).expanduser().exists():
            raise ValueError(f"--input {text}: give a file that exists, for one of {names}")
        given[name] = Path(file).expanduser().resolve()
    return given


def sweep_settings(texts: list[str]) -> list[SweepPoint]:
    axes = [
        [(name.replace("-", "_"), value) for value in values.split(",")]
        for name, values in (assignment("--sweep", text) for text in texts)
    ]
    settings: list[SweepPoint] = [dict(point) for point in itertools.product(*axes)]
    # flowmr would not notice a variable that is misspelt, and the sweep would measure nothing.
    known = {option.name: option.metadata["parse"] for option in fields(Options)}
    for name, value in itertools.chain(*axes):
        if name not in known:
            raise ValueError(f"--sweep {name}: the options are {', '.join(known)}")
        try:
            known[name](value)
        except ValueError as wanted:
            raise ValueError(f"--sweep {name}={value}: give {wanted}") from None
    return settings


def assignment(flag: str, text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value.strip():
        raise ValueError(f"{flag} takes NAME=VALUE, not {text!r}")
    return name, value


def run(cases: list[Case], harness: Harness, json: str | None) -> int:
    """Returns 1 if a program failed or disagreed. A missed target is only reported."""
    benchmarks, failed = [], False
    for case in cases:
        for comparison in harness.compare(case):
            print(*report.table(comparison), sep="\n", end="\n\n", flush=True)
            failed |= any(trial.failure for trial in comparison.trials)
            benchmarks += report.benchmarks(comparison)
        if json and benchmarks:
            pyperf.BenchmarkSuite(benchmarks).dump(json, compact=False, replace=True)
    return int(failed)


def main() -> int:
    parser = make_parser()
    args = parser.parse_intermixed_args()
    try:
        if args.runs < 1 or args.scale <= 0:
            raise ValueError("--runs and --scale must be above zero")
        cases = [pick_peers(case, args) for case in pick_cases(args.cases)]
        store = InputStore(args.data.resolve(), args.scale, given_inputs(args.input, cases))
        harness = Harness(store, args.runs, sweep_settings(args.sweep), args.memory)
    except ValueError as error:
        parser.error(str(error))

    if args.list:
        for case in cases:
            dataset = case.dataset.name if case.dataset else "-"
            print(f"{case.name:<22} {dataset:<11}", ", ".join(peer.name for peer in case.peers))
        return 0
    store.directory.mkdir(parents=True, exist_ok=True)
    if args.generate:
        datasets = [
            case.dataset.part(program.fraction)
            for case in cases
            if case.dataset
            for program in (case.subject, *case.peers)
        ]
        print(*dict.fromkeys(map(store.path, datasets)), sep="\n")
        return 0
    return run(cases, harness, args.json)


if __name__ == "__main__":
    sys.exit(main())
