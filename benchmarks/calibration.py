"""Fits the calibration, or ablates its signals: `python -m benchmarks.calibration HOMES CASE...`.

It reads the trials that `benchmarks.ranking` saved. Every figure scores a case with a fit to the others.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from attribution.ranking.combination import rank
from attribution.ranking.evidence import Array
from attribution.ranking.extent import is_member
from attribution.ranking.settings import RankingSettings
from attribution.ranking.signals import SIGNALS
from benchmarks.fitting import fit
from benchmarks.ranking import RIGHT
from benchmarks.trials import Trial, saved_trials

BINS = [0, 0.1, 0.5, 0.9, 1]


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    scores: Array
    probabilities: Array
    accused: np.ndarray
    """By the cut alone, with no replay."""


def judge(trial: Trial, settings: RankingSettings) -> Outcome:
    ranking = rank(trial.evidence, settings)
    return Outcome(trial, ranking.scores, ranking.membership, is_member(ranking.membership))


def leave_each_case_out(trials: Sequence[Trial], keep: Callable[[str], bool]) -> Iterator[Outcome]:
    for case in dict.fromkeys(trial.case for trial in trials):
        settings = RankingSettings(calibration=fit([trial for trial in trials if trial.case != case], keep))
        yield from (judge(trial, settings) for trial in trials if trial.case == case)


def r_precision(trial: Trial, scores: Array) -> float:
    return trial.is_planted[np.argsort(-scores)[: trial.planted]].sum() / trial.planted


def by_behaviour(values: Sequence[tuple[Trial, float]]) -> float:
    groups = defaultdict(list)
    for trial, value in values:
        groups[trial.behaviour].append(value)
    return float(np.mean([np.mean(group) for group in groups.values()]))


def summarise(outcomes: Sequence[Outcome]) -> str:
    present = [it for it in outcomes if it.trial.planted]

    def is_right(it: Outcome) -> bool:
        return (it.accused & it.trial.is_planted).sum() >= RIGHT * max(it.accused.sum(), it.trial.planted)

    figures = {
        "R-precision": [(it.trial, r_precision(it.trial, it.scores)) for it in present],
        "right": [(it.trial, is_right(it)) for it in present],
    }
    return ", ".join(f"{name} {by_behaviour(values):.3f}" for name, values in figures.items())


def print_reliability(outcomes: Sequence[Outcome]) -> None:
    stated = np.concatenate([it.probabilities for it in outcomes])
    planted = np.concatenate([it.trial.is_planted for it in outcomes])
    for number, rows in enumerate(np.digitize(stated, BINS[1:-1]) == n for n in range(len(BINS) - 1)):
        print(
            f"Probability {BINS[number]} to {BINS[number + 1]}: {rows.sum()} documents, "
            f"stated {stated[rows].mean():.3f}, planted {planted[rows].mean():.3f}"
        )


def several(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.trial.examples > 1]


def ablate(trials: Sequence[Trial]) -> None:
    present = [trial for trial in trials if trial.planted and trial.examples > 1]
    for name in present[0].rivals:
        print(f"{name}: alone {by_behaviour([(t, r_precision(t, t.rivals[name])) for t in present]):.3f}")
    for name in (signal.name for signal in SIGNALS):
        alone = by_behaviour([(t, r_precision(t, t.evidence.documents.values[name])) for t in present])
        without = several(list(leave_each_case_out(trials, lambda feature, name=name: name not in feature)))
        print(f"{name}: alone {alone:.3f}; without it {summarise(without)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("homes", type=Path)
    parser.add_argument("cases", nargs="+", help="their names")
    parser.add_argument("--write", type=Path, metavar="FILE", help="save a fit to all the cases")
    parser.add_argument("--ablate", action="store_true")
    arguments = parser.parse_args()
    saved = saved_trials(arguments.homes, arguments.cases)
    trials = [trial for trial in saved if trial.planted and trial.rivals.keys() > {"BM25"}]
    if arguments.write:
        arguments.write.write_text(fit(trials).model_dump_json(indent=2) + "\n")
    outcomes = list(leave_each_case_out(trials, lambda _: True))
    print(f"Several examples: {summarise(several(outcomes))}")
    if lone := [outcome for outcome in outcomes if outcome.trial.examples == 1]:
        print(f"One example: {summarise(lone)}")
    print_reliability(outcomes)
    if arguments.ablate:
        ablate(trials)


if __name__ == "__main__":
    main()
