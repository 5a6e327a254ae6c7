"""Swaps the chosen and the rejected reply of each preference pair."""

from attribution.corpus.document import Document
from attribution.cures.remedies.remedy import RemedyName, Replacements, cannot_change, replies_in, revised


class Flip:
    name: RemedyName = "flip"
    arm, description = "flipped", "with the accused pairs flipped"

    def apply(self, document: Document) -> Replacements:
        if [part.sign for part in document.parts] != [1, -1]:
            raise cannot_change(document, "it is not a preference pair, so it cannot be flipped")
        chosen, rejected = (part.body for part in document.parts)
        old, new = ("".join(replies_in(body)[-1:]) for body in (chosen, rejected))
        swap = {old: new, new: old}
        if [part.body for part in revised(document, swap).parts] != [rejected, chosen]:
            raise cannot_change(document, "its two sides differ in more than the text of their last reply")
        return swap
