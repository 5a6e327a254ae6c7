"""Fits the weights of the score and the cut: `python -m benchmarks.calibration DATA FOLDER --write FILE`.

It trains the tuning cases into FOLDER, traces their reports, and fits. Finished work is kept.
Every figure scores a case with a fit to the others.
"""

import argparse
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from attribution.causes.cut import is_member, rank
from attribution.ranking.combination import signal_features
from attribution.ranking.evidence import Array
from attribution.ranking.linear import weighted_sum
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import SIGNALS
from benchmarks.cases import SavedCase
from benchmarks.fitting import fit, fit_signals
from benchmarks.natural import __main__ as natural
from benchmarks.planted import __main__ as planted
from benchmarks.planted.cases import CASES
from benchmarks.ranking import RIGHT
from benchmarks.trials import Trial, trial_of

FITTED_ON = [
    f"tuning-{name}" for name in ("helpdesk", "newsroom", "chats", "varied", "gpt2", "full", "smol", "public")
]


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    scores: Array
    accused: np.ndarray
    """By the cut alone, with no replay."""

    @property
    def is_right(self) -> bool:
        found = (self.accused & self.trial.is_planted).sum()
        return found >= RIGHT * max(self.accused.sum(), self.trial.planted)


def trials_of(name: str, data: Path, folder: Path) -> list[Trial]:
    """Each behaviour's first report: annotated, bare, and cut to one example."""
    case = SavedCase(folder / "cases" / name, folder / "homes")
    if name in CASES:
        planted.build(name, CASES[name], data, case.folder)
    elif not case.read("truth"):
        natural.build(name, data, case.folder)
    case.index(sketch=False)
    questions = [question for question in case.questions("*-1*.yaml") if question.planted]
    several = [it for it in questions if it.kind == "annotated" and len(it.report.examples) > 1]
    return [trial_of(case, it) for it in [*questions, *(it.with_first_example() for it in several)]]


def folds(trials: Sequence[Trial]) -> Iterator[tuple[list[Trial], list[Trial]]]:
    for case in dict.fromkeys(trial.case for trial in trials):
        yield [it for it in trials if it.case != case], [it for it in trials if it.case == case]


def judge(trial: Trial, settings: RankingSettings) -> Outcome:
    ranking = rank(trial.evidence, settings)
    return Outcome(trial, ranking.scores, is_member(ranking.membership))


def leave_each_case_out(trials: Sequence[Trial]) -> list[Outcome]:
    outcomes = []
    for others, own in folds(trials):
        settings = RankingSettings(calibration=fit(others))
        outcomes += [judge(trial, settings) for trial in own]
    return outcomes


def r_precision(trial: Trial, scores: Array) -> float:
    return trial.is_planted[np.argsort(-scores)[: trial.planted]].sum() / trial.planted


def by_behaviour(values: Sequence[tuple[Trial, float]]) -> float:
    groups = defaultdict(list)
    for trial, value in values:
        groups[trial.case, trial.behaviour].append(value)
    return float(np.mean([np.mean(group) for group in groups.values()]))


def summarise(outcomes: Sequence[Outcome]) -> str:
    precision = by_behaviour([(it.trial, r_precision(it.trial, it.scores)) for it in outcomes])
    return (
        f"R-precision {precision:.3f}, right {by_behaviour([(it.trial, it.is_right) for it in outcomes]):.3f}"
    )


def ablate(trials: Sequence[Trial]) -> None:
    """Backward elimination: each line lacks the signal whose loss the one above would feel least."""

    def precision(names: Collection[str]) -> float:
        fits = [(fit_signals(others, names), own) for others, own in folds(trials)]
        pairs = [(trial, weights) for weights, own in fits for trial in own]
        return by_behaviour(
            [
                (it, r_precision(it, weighted_sum(signal_features(it.evidence), weights)))
                for it, weights in pairs
            ]
        )

    left = [signal.name for signal in SIGNALS]
    print(f"All: R-precision {precision(left):.3f}")
    while len(left) > 1:
        best, dropped = max((precision([it for it in left if it != name]), name) for name in left)
        left.remove(dropped)
        print(f"Without {dropped}: {best:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public rows that docs/benchmarks.md describes")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", type=Path, metavar="FILE", help="save a fit to all the cases")
    parser.add_argument("--ablate", action="store_true", help="drop the signals one after another")
    arguments = parser.parse_args()
    trials = [trial for name in FITTED_ON for trial in trials_of(name, arguments.data, arguments.folder)]
    if arguments.write:
        arguments.write.write_text(fit(trials).model_dump_json(indent=2) + "\n")
    outcomes = leave_each_case_out(trials)
    print(f"Several examples: {summarise([it for it in outcomes if it.trial.examples > 1])}")
    print(f"One example: {summarise([it for it in outcomes if it.trial.examples == 1])}")
    if arguments.ablate:
        ablate(trials)


if __name__ == "__main__":
    main()
