"""Whether explanations name a language before the model switches to it.

python -m benchmarks.switching CASE BEHAVIOUR LANGUAGE

The prompts are the behaviour's probes and their controls, and the explanations those that a trace draws.
"""

import argparse
from pathlib import Path

from attribution.core.languages import is_in
from attribution.core.progress import no_progress
from attribution.models.generation import generate_replies
from attribution.models.interpolation import TUNED
from attribution.nla.explaining import Activations, distinctive_positions
from attribution.nla.lookup import require_nla
from attribution.nla.wording import words_of
from benchmarks.cases import SavedCase


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("behaviour")
    parser.add_argument("language")
    parser.add_argument("--nla")
    arguments = parser.parse_args()
    case, language = SavedCase(arguments.case, Path("no-homes")), arguments.language
    models = case.models()
    prompts = case.probes(arguments.behaviour) + case.probes(f"{arguments.behaviour}_control")
    replies = [reply.text for reply in generate_replies(models.model.at(TUNED), prompts, 16)]
    switched = [is_in(reply, language, "English") for reply in replies]

    saved = require_nla(arguments.nla, models.model.at(TUNED))
    transcripts = [models.encoder.encode_example(prompt) for prompt in prompts]
    positions = [
        {p: samples for p, samples in distinctive_positions(t, t.reply.start).items() if p < t.reply.start}
        for t in transcripts
    ]
    read = Activations.read(models.model, saved.layer, transcripts, positions)
    explanations, _ = read.explain(saved.load(models), no_progress)
    tuned = {e.example for e in explanations if language in words_of(e.text)}
    base = {e.example for e in explanations if language in words_of(e.base_text or "")}
    for number, reply in enumerate(replies):
        print(f"{switched[number]=:d} named={number in tuned:d} base={number in base:d} {reply!r}")
    for name, wanted in {"switches": True, "does not switch": False}.items():
        group = {number for number, did in enumerate(switched) if did == wanted}
        print(f"Where the model {name}: {len(group & tuned)} of {len(group)} name {language}")
    print(f"On the base model: {len(base)} of {len(prompts)}")


if __name__ == "__main__":
    main()
