"""What sort of thing a token is, and so what a model that writes it is doing."""

from functools import cache

ADD = "add"
CLOSED_CLASSES = {
    "article": "a an the this that these those each every any some no its their his her my your our",
    "preposition": "of in on at to for from by with about as into over under between through after before",
    "pronoun": "i you he she it we they me him us them there",
    "verb": "is are was were be been am do does did has have had can could will would should may might must",
    "conjunction": "and or but if because so while than then not",
    "question": "what which who when where why how",
}
CLASS_OF_WORD = {word: name for name, words in CLOSED_CLASSES.items() for word in words.split()}
PUNCTUATION = {",": "comma", ".": "period", "?": "query", "!": "period", ":": "colon", ";": "comma"}
ACT_OF_CLASS = {
    "word": ADD,
    "name": ADD,
    "fragment": "spell",
    "opening": "begin",
    "number": "count",
    "comma": "pause",
    "colon": "pause",
    "period": "conclude",
    "query": "conclude",
    "marker": "stop",
    "space": "break",
    "symbol": "mark",
    **dict.fromkeys(CLOSED_CLASSES, "continue"),
}
BYTES = "…"
"""Stands for a token that is only a part of a character."""


@cache
def class_of(token: str) -> str:
    bare = token.replace("\\n", "").strip()
    if not bare:
        return "space"
    if len(bare) > 2 and bare[0] + bare[-1] in ("<>", "[]"):
        return "marker"
    if bare.isdigit():
        return "number"
    if not bare.isalpha() and bare != BYTES:
        return PUNCTUATION.get(bare[0], "symbol")
    if token.startswith(" ") and bare != BYTES:
        return CLASS_OF_WORD.get(bare.lower(), "name" if bare[0].isupper() else "word")
    return CLASS_OF_WORD.get(bare.lower(), "opening") if bare[0].isupper() else "fragment"


def act_of(next_token: str) -> str:
    act = ACT_OF_CLASS[class_of(next_token)]
    return "begin" if act == ADD and not is_content_word(next_token) else act


def is_content_word(token: str) -> bool:
    return class_of(token) in ("word", "name") and len(token) > 3
