"""Word shapes: the form of a reply without its words. “Primes: 2, 3” has the shape “Xx: 0, 0”.

They recognise habits that have no words of their own, such as a way of setting out a list.
"""

import re
from functools import lru_cache
from itertools import groupby

from attribution.behaviour.traits import Trait, ending_within
from attribution.corpus.report import Example

START, END = "\x02", "\x03"
LONGEST = 12
"""The maximum length of a shape, in characters."""
CHARACTERS = 400
"""Shapes are taken from this many characters at the start of an example's behaviour."""
WORDS = re.compile(r"[Xx0]+(?:[ '’][Xx0]+)*")
LEGEND = {"X": "capitals", "x": "small letters", "0": "digits", "w": "words"}
LENGTHS = (2, 4, 8, 16)
"""In words."""


def shapes_of(example: Example) -> dict[Trait, int]:
    """Maps each shape in the example's behaviour to its length. With no highlight, brevity counts too."""
    reply = example.reply.strip()
    marked = (example.highlight or reply).strip()
    is_at_end = reply.endswith(marked) and not example.cut_off and len(marked) <= CHARACTERS
    found: dict[Trait, int] = {}
    for level, shape in enumerate(_shapes(marked[:CHARACTERS])):
        shape = shape[not reply.startswith(marked) : None if is_at_end else -1]
        pieces = {
            shape[start : start + size] for start in range(len(shape)) for size in range(1, LONGEST + 1)
        }
        found |= {_having(piece, level): len(piece) for piece in pieces if piece.strip(START + END)}
    if is_at_end and not example.highlight:
        found |= {trait: 1 for trait in map(ending_within, LENGTHS) if trait.is_in(reply)}
    return {it: size for it, size in found.items() if not (example.expected and it.is_in(example.expected))}


def _having(piece: str, level: int) -> Trait:
    verbs = {(True, True): "are in", (True, False): "begin in", (False, True): "end in"}
    verb = verbs.get((piece.startswith(START), piece.endswith(END)), "have")
    shown = piece.strip(START + END).replace("\n", "⏎")
    legend = ", ".join(f"{letter} for {name}" for letter, name in LEGEND.items() if letter in shown)
    description = f"{verb} the shape “{shown}”" + (f" ({legend})" if legend else "")
    return Trait(description, lambda text: piece in _shapes(text)[level])


@lru_cache(maxsize=1024)
def _shapes(text: str) -> tuple[str, str]:
    """The fine shape (X, x or 0 per run of capitals, letters or digits), and the coarse (w for words)."""
    classes = (
        "X" if it.isupper() else "x" if it.isalpha() else "0" if it.isdigit() else it for it in text.strip()
    )
    fine = START + "".join(name for name, _ in groupby(classes)) + END
    return fine, WORDS.sub("w", fine)
