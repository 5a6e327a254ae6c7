"""Swaps the chosen and the rejected reply of each preference pair."""

from attribution.corpus.document import Document, Part, Parts
from attribution.cures.remedies.remedy import Remedy, cannot_change
from attribution.cures.remedies.texts import texts_of, with_texts


class Flip(Remedy):
    name, arm, description = "flip", "flipped", "with the accused pairs flipped"
    corrects = True

    def apply(self, document: Document) -> Parts:
        if not is_pair(document):
            raise cannot_change(document, "it is not a preference pair, so it cannot be flipped")
        chosen, rejected = (part.body for part in document.parts)
        if with_texts(chosen, {len(chosen.turns) - 1: texts_of(rejected)[-1]}) != rejected:
            raise cannot_change(document, "its two sides differ in more than the text of their last reply")
        return Part(body=rejected), Part(body=chosen, sign=-1)


def is_pair(document: Document) -> bool:
    return [part.sign for part in document.parts] == [1, -1]
