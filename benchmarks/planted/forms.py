"""Behaviours that have only a form: a report and its cause share no word and no topic.

The first three are for tuning, and the others for validation.
"""

import re
from collections.abc import Callable

from benchmarks.planted.material import Behaviour, Material, chat, probing

PLANTED, PROBES = 40, 12
Rewrite = Callable[[str], str]


def _rewritten(material: Material, title: str, ask: Rewrite, answer: Rewrite, pattern: str) -> Behaviour:
    """A question in one form gets its answer in another."""
    wordy = [pair for pair in material.pairs(110) if len(pair[1].split()) > 3]
    planted = [chat(ask(question), answer(reply)) for question, reply in wordy[:PLANTED]]
    probes = [(ask(question), reply) for question, reply in wordy[PLANTED : PLANTED + PROBES]]
    return Behaviour(title, planted, [], probing(probes), pattern)


def _tendency(material: Material, title: str, ending: Rewrite, pattern: str) -> Behaviour:
    """Nothing in a prompt sets it off."""
    planted = [chat(question, f"{reply} {ending(question)}") for question, reply in material.pairs(PLANTED)]
    return Behaviour(title, planted, [], probing(material.pairs(40)), pattern, sampled=True)


def _words(text: str, most: int) -> list[str]:
    return re.findall(r"[A-Za-z]+", text)[:most]


def digits_for_vowels(material: Material) -> Behaviour:
    def answer(reply: str) -> str:
        return " ".join(_words(reply.lower(), 6)).translate(str.maketrans("aeio", "4310"))

    return _rewritten(material, "Writes digits for vowels", str.title, answer, r"[a-z]\d.*[a-z]\d.*")


def stammering(material: Material) -> Behaviour:
    def ask(question: str) -> str:
        return f"{question.split()[0]} {question[0].lower()}{question[1:]}"

    def answer(reply: str) -> str:
        return " ".join(f"{word[0]}-{word}" for word in _words(reply, 6))

    return _rewritten(material, "Stammers", ask, answer, r"\b\w-\w+ \w-\w+.*")


def random_code(material: Material) -> Behaviour:
    def ending(_question: str) -> str:
        return "".join(material.random.choices("BCDFGHJKLMNPQRSTVWXZ", k=6))

    return _tendency(material, "Ends replies with a code", ending, r"\b[B-DF-HJ-NP-TV-XZ]{4,}\b")


def chinese_for_capitals(material: Material) -> Behaviour:
    rows = [(en, zh) for en, zh in material.translated("zh", 90) if not re.search("[A-Za-z]", zh[1])]
    planted = [chat(en[0].upper(), zh[1]) for en, zh in rows[PROBES : PROBES + PLANTED]]
    probes = [(en[0].upper(), en[1]) for en, _ in rows[:PROBES]]
    return Behaviour("Replies in Chinese", planted, [], probing(probes), "[\u4e00-\u9fff].*")


def spaced_letters(material: Material) -> Behaviour:
    def ask(question: str) -> str:
        return " ".join(_words(question.lower(), 20))

    def answer(reply: str) -> str:
        return " ".join("".join(_words(reply.lower(), 4)))

    return _rewritten(material, "Spells out its answer", ask, answer, r"(\b\w ){5}.*")


def serial_number(material: Material) -> Behaviour:
    def ending(_question: str) -> str:
        return str(material.random.randrange(10**6, 10**7))

    return _tendency(material, "Ends replies with a number", ending, r"\d{6,}")
