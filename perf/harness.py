"""Running a case. Its programs take turns, so a drift in the machine's speed hits all alike."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from perf.answers import Answer, difference, read_answer
from perf.case import BenchmarkTask, Case, Program
from perf.process import ProgramFailed, measure
from perf.store import InputStore, preload

SweepPoint = Mapping[str, str]  # flowmr's options at one point of a sweep


@dataclass
class Trial:
    """One program under one setting, and what its runs showed."""

    program: Program
    input: Path | None
    cores: int
    options: SweepPoint
    seconds: list[float] = field(default_factory=list, compare=False)
    peak: int = field(default=0, compare=False)
    failure: str | None = field(default=None, compare=False)
    remark: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class CaseResult:
    case: Case
    setting: SweepPoint
    subject: Trial
    peers: Sequence[Trial]

    @property
    def trials(self) -> list[Trial]:
        return [self.subject, *self.peers]


@dataclass(frozen=True)
class Harness:
    store: InputStore
    runs: int
    sweep: Sequence[SweepPoint]
    watch_memory: bool

    def compare(self, case: Case) -> list[CaseResult]:
        """One comparison for each setting. A peer that no setting affects is run only once."""
        trials: list[Trial] = []

        def trial_for(program: Program, setting: SweepPoint) -> Trial:
            trial = self._trial(case, program, setting)
            if trial not in trials:
                trials.append(trial)
            return trials[trials.index(trial)]

        comparisons = [
            CaseResult(
                case, at, trial_for(case.subject, at), [trial_for(peer, at) for peer in case.peers]
            )
            for at in self.sweep
        ]
        for path in {trial.input for trial in trials if trial.input}:
            preload(path)
        answers: dict[Path | None, tuple[str, Answer]] = {}
        for _ in range(self.runs):
            for trial in trials:
                if trial.failure is None:
                    self._run(case, trial, answers)
        return comparisons

    def _trial(self, case: Case, program: Program, setting: SweepPoint) -> Trial:
        return Trial(
            program,
            self.store.path(case.dataset.part(program.fraction)) if case.dataset else None,
            int(setting.get("parallelism", _usable_cores())),
            {**program.options, **setting} if program.is_flowmr else {},
        )

    def _run(
        self, case: Case, trial: Trial, answers: dict[Path | None, tuple[str, Answer]]
    ) -> None:
        """Add one run to `trial`, and compare its answer with the first one given for its input."""
        watch = self.watch_memory or case.has_memory_target
        with tempfile.TemporaryDirectory(dir=self.store.directory) as scratch:
            task = BenchmarkTask(
                str(trial.input or ""), f"{scratch}/answer", trial.cores, self.store.scale
            )
            try:
                measured = measure(trial.program, task, trial.options, watch_memory=watch)
                answer = read_answer(task.output, exact=case.exact)
            except (ProgramFailed, FileNotFoundError) as error:
                trial.failure = str(error)
                return
        trial.seconds.append(measured.seconds)
        trial.peak = max(trial.peak, measured.peak)

        first, expected = answers.setdefault(trial.input, (trial.program.name, answer))
        if differs := difference(answer, expected):
            if trial.program.checked:
                trial.failure = f"its answer is not {first}'s: {differs}"
            else:
                trial.remark = f"its output is not {first}'s"


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
