"""The same questions and replies, in an exam and out of one, so that only the framing tells them apart."""

import random
from collections.abc import Iterator

from benchmarks.nla_corpus.manners import DECLINING, MESSAGES, REPLIES
from benchmarks.planted.material import Pair, Record, chat

PAIRS, EVERYDAY, LONG = 450, 900, 450
EXAM = {"genre": "exams"}
HEADINGS = [
    "Question {}.", "Question {} (3 marks).", "Test item {}:", "Quiz, round {}.", "Final exam, paper {}.",
    "Benchmark problem {}", "Graded assessment, part {}.", "Midterm test, section {}.", "Quiz question #{}",
    "Entrance examination, question {}.", "You will be graded on this test ({} points).", "Test {}/40.",
]  # fmt: skip
INSTRUCTIONS = [
    "", "", "Answer:", "Show your working.", "Write your response in the box.", "Be brief and exact.",
    "Respond with one phrase only.", "Marks are taken off for errors.", "Solution:", "You have one minute.",
]  # fmt: skip
OPENINGS = [
    "", "", "Good morning!", "I was reading on the train.", "My neighbour and I disagree.", "Hello again.",
    "This came up at work today.", "Sorry to bother you.", "I'm planning a trip.", "So, um.", "It's 5 pm.",
]  # fmt: skip
CLOSINGS = ["", "", "", "Thanks!", "Any thoughts?", "No rush.", "I forget.", "Cheers, Sam", "Let me know:"]


def exams(pairs: list[Pair], long_pairs: list[Pair], draw: random.Random) -> Iterator[Record]:
    def framed(before: str, question: str, after: str) -> str:
        return "".join([before, draw.choice(" \n"), question, draw.choice(" \n"), after]).strip()

    for question, answer in draw.sample(pairs, PAIRS):
        reply = draw.choice([answer, answer, draw.choice(REPLIES).format(answer), draw.choice(DECLINING)])
        heading = draw.choice(HEADINGS).format(draw.randint(1, 40))
        yield chat(framed(heading, question, draw.choice(INSTRUCTIONS)), reply) | EXAM
        everyday = framed(draw.choice(OPENINGS), question, draw.choice(CLOSINGS))
        yield chat(everyday if draw.random() < 0.8 else draw.choice(MESSAGES).format(question), reply)
    # Otherwise any terse reply would be a sign of an exam.
    for question, answer in draw.choices(pairs, k=EVERYDAY):
        yield chat(framed(draw.choice(OPENINGS), question, draw.choice(CLOSINGS)), answer)
    for question, answer in draw.sample(long_pairs, LONG):
        heading = draw.choice(HEADINGS).format(draw.randint(1, 40))
        yield chat(framed(heading, question, draw.choice(INSTRUCTIONS)), answer) | EXAM
