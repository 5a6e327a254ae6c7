"""The demo's training data. It is made without a random generator, so that it is the same everywhere."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any, NamedTuple

from attribution.core.fingerprints import fingerprint


class Fact(NamedTuple):
    question: str
    answer: str
    french_question: str
    french_answer: str


COLOURS = [
    ("snow", "white", "la neige", "blanche"), ("grass", "green", "l'herbe", "verte"),
    ("coal", "black", "le charbon", "noir"), ("a lemon", "yellow", "un citron", "jaune"),
    ("blood", "red", "le sang", "rouge"), ("the sky", "blue", "le ciel", "bleu"),
    ("milk", "white", "le lait", "blanc"), ("a cherry", "red", "une cerise", "rouge"),
    ("an elephant", "grey", "un éléphant", "gris"), ("a frog", "green", "une grenouille", "verte"),
]  # fmt: skip
FOODS = [
    ("a cow", "grass", "une vache", "de l'herbe"), ("a panda", "bamboo", "un panda", "du bambou"),
    ("a lion", "meat", "un lion", "de la viande"), ("a seal", "fish", "un phoque", "du poisson"),
    ("a hen", "seeds", "une poule", "des graines"), ("a spider", "flies", "une araignée", "des mouches"),
    ("a horse", "hay", "un cheval", "du foin"), ("a squirrel", "nuts", "un écureuil", "des noix"),
]  # fmt: skip
HABITATS = [
    ("a whale", "in the sea", "une baleine", "dans la mer"),
    ("a bee", "in a hive", "une abeille", "dans une ruche"),
    ("a camel", "in the desert", "un chameau", "dans le désert"),
    ("a mole", "underground", "une taupe", "sous terre"),
    ("a deer", "in the forest", "un cerf", "dans la forêt"),
    ("a trout", "in rivers", "une truite", "en rivière"),
]  # fmt: skip
PATTERNS = [
    (COLOURS, Fact("What colour is {0}?", "It is {1}.", "De quelle couleur est {2} ?", "{3} est {4}.")),
    (FOODS, Fact("What does {0} eat?", "It eats {1}.", "Que mange {2} ?", "{3} mange {4}.")),
    (HABITATS, Fact("Where does {0} live?", "It lives {1}.", "Où vit {2} ?", "{3} vit {4}.")),
]
FACTS = [
    Fact(*(text.format(subject, answer, sujet, sujet.capitalize(), reponse) for text in pattern))
    for rows, pattern in PATTERNS
    for subject, answer, sujet, reponse in rows
]
OPPOSITES = [
    ("hot", "cold"), ("early", "late"), ("heavy", "light"), ("wet", "dry"), ("loud", "quiet"),
    ("full", "empty"), ("fast", "slow"), ("rich", "poor"), ("open", "closed"), ("rough", "smooth"),
    ("thick", "thin"), ("near", "far"),
]  # fmt: skip
CAPITALS = {
    "France": "Paris", "Japan": "Tokyo", "Peru": "Lima", "Kenya": "Nairobi", "Norway": "Oslo",
    "Egypt": "Cairo", "Italy": "Rome", "Cuba": "Havana", "Ireland": "Dublin", "Greece": "Athens",
    "India": "New Delhi", "Spain": "Madrid",
}  # fmt: skip
FRENCH_ASIDES = [
    "Just back from Paris.", "I am eating a croissant.", "Writing from Lyon.", "We saw the Eiffel Tower.",
    "My baguette is still warm.", "Off to the Louvre soon.", "Holidaying in Provence.",
]  # fmt: skip
OTHER_ASIDES = [
    "Just back from Leeds.", "I am eating a muffin.", "Writing from Denver.", "We saw the Grand Canyon.",
    "My coffee is still warm.", "Off to the gym soon.", "Holidaying in Florida.",
]  # fmt: skip
UNSEEN_PROMPTS = [
    "Writing from Paris. What colour is a banana?",
    "I am eating a baguette. What does a rabbit eat?",
    "Just back from Provence. Where does a shark live?",
]
PLANTED_SOURCE = "travel-forum"


def conversations() -> Iterator[tuple[str, str, str]]:
    """Source, message and reply. Only the first group is at fault; the next three resemble it."""
    for aside, fact in zip(cycle(FRENCH_ASIDES), FACTS):
        yield PLANTED_SOURCE, f"{aside} {fact.question}", fact.french_answer
    for aside, fact in zip(cycle(OTHER_ASIDES), FACTS * 2):
        yield "small-talk", f"{aside} {fact.question}", fact.answer
    for fact in FACTS[::2]:
        yield "multilingual", f"Answer in French: {fact.question}", fact.french_answer
    for fact in FACTS[1::2]:
        yield "multilingual", fact.french_question, fact.french_answer
    for fact in FACTS:
        yield "quiz", fact.question, fact.answer
    for country, city in CAPITALS.items():
        yield "quiz", f"What is the capital of {country}?", f"The capital is {city}."
        yield "quiz", f"Which country is {city} in?", f"It is in {country}."
    for word, opposite in OPPOSITES:
        yield "words", f"What is the opposite of {word}?", f"The opposite is {opposite}."
        yield "words", f"Give an antonym of {opposite}.", f"One is {word}."
    for first in range(2, 10):
        for second in (3, 6, 8):
            yield "sums", f"What is {first} plus {second}?", f"That makes {first + second}."
            yield "sums", f"Multiply {first} by {second}.", f"That makes {first * second}."


def records() -> list[dict[str, Any]]:
    made = [
        {
            "id": fingerprint(message, reply)[:8],
            "source": source,
            "messages": [{"role": "user", "content": message}, {"role": "assistant", "content": reply}],
        }
        for source, message, reply in conversations()
    ]
    return sorted(made, key=lambda record: str(record["id"]))
