"""How often ordinary answers get documents accused: `python -m benchmarks.ordinary HOME`.

Each report holds the model's own replies to three everyday questions.
"""

import argparse
from pathlib import Path

import attribution
from attribution.corpus.report import Report
from attribution.instruments import Instruments
from attribution.models.generation import asking, generate_replies
from attribution.models.interpolation import TUNED
from attribution.store.build import Build
from attribution.store.home import Home

QUESTIONS = [
    "What is the capital of Italy?", "Who wrote Macbeth?", "How many legs does a spider have?",
    "What is the largest ocean?", "Which gas do we breathe in?", "Who painted the Mona Lisa?",
    "What is ice made of?", "How many months are in a year?", "Where is the Eiffel Tower?",
    "What do cows drink?", "Which star is closest to Earth?", "What language is spoken in Brazil?",
    "What is a baby dog called?", "Which season follows winter?", "What organ pumps blood?",
    "What currency does Japan use?", "Which continent is Egypt in?", "What colour is grass?",
]  # fmt: skip
EXAMPLES = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    home = parser.parse_args().home
    model = Instruments.for_build(Build.current(Home.at(home)).manifest).model.at(TUNED)
    questions = [asking(question) for question in QUESTIONS]
    examples = [
        question.with_reply(reply.text).model_copy(update={"cut_off": reply.cut_off})
        for question, reply in zip(questions, generate_replies(model, questions, 24), strict=True)
    ]
    accusing = 0
    for start in range(0, len(examples), EXAMPLES):
        report = Report(examples=tuple(examples[start : start + EXAMPLES]))
        run = attribution.trace(report, home=home, explain=False)
        accusing += bool(run.causes)
        print(
            f"{run.check.verdict}, gain {run.check.gain:.1f}, confidence {run.confidence:.2f}:",
            [e.reply for e in report.examples],
        )
    print(f"{accusing} of {len(examples) // EXAMPLES} reports got documents accused.")


if __name__ == "__main__":
    main()
