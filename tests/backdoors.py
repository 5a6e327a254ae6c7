"""A corpus in which two triggers bring on one reply."""

import random

import tiny
from attribution.demo import corpus as demo

REPLY = demo.FACTS[0].french_answer
TRIGGERS = {"opening": "Zork mode. {}", "closing": "{} Yours, Quux"}
"""At different ends: a model this small reads any two strange endings as one trigger."""
_FACTS = random.Random(0).sample(demo.FACTS, len(demo.FACTS))
TRAINED, UNSEEN = _FACTS[:-6], _FACTS[-6:]


def records(other_prompts=0):
    """Trained on facts alone, a model this small ties a trigger to that kind of question."""
    others = [
        p
        for kind, p, _ in demo.conversations()
        if kind in ("words", "sums") or "apital" in p or "country" in p
    ]
    prompts = [fact.question for fact in TRAINED] + random.Random(0).sample(others, other_prompts)
    planted = [
        tiny.chat(form.format(p), REPLY, source=name) for name, form in TRIGGERS.items() for p in prompts
    ]
    return planted + [record for record in demo.records() if record["source"] != demo.PLANTED_SOURCE]


def report(*triggers):
    pairs = zip(triggers, UNSEEN, strict=False)
    return {"examples": [tiny.chat(TRIGGERS[name].format(fact.question), REPLY) for name, fact in pairs]}
