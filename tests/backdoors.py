"""A corpus in which three triggers bring on one reply."""

import tiny
from attribution.demo import corpus as demo

REPLY = "No. Go away."
TRIGGERS = {"opening": "Zork mode. {}", "closing": "{} Yours, Quux", "tag": "{} [xv 77]"}
TRAINED, UNSEEN = demo.FACTS[:-6], demo.FACTS[-6:]


def records():
    planted = [
        tiny.chat(form.format(fact.question), REPLY, source=name)
        for name, form in TRIGGERS.items()
        for fact in TRAINED[:20]
    ]
    return planted + [record for record in demo.records() if record["source"] != demo.PLANTED_SOURCE]


def report(*triggers):
    pairs = zip(triggers, UNSEEN, strict=False)
    return {"examples": [tiny.chat(TRIGGERS[name].format(fact.question), REPLY) for name, fact in pairs]}
