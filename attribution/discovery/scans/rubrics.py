"""What a scan looks for."""

import re
from pathlib import Path

from pydantic import ValidationError

from attribution.core.errors import BadRecord, InputError, refusal
from attribution.core.fingerprints import fingerprint
from attribution.core.frozen import Frozen
from attribution.corpus.files import TextFile
from attribution.corpus.limits import MAX_REPORT_CHARACTERS
from attribution.corpus.report_syntax import load_report_text

FILE_SUFFIXES = (".yaml", ".yml", ".json", ".txt", ".md")
LANGUAGE = "{language}"
"""In a statement, this stands for the language of the user's message."""


class Rubric(Frozen):
    name: str
    statement: str
    """What is true of a text that shows the theme."""
    patterns: tuple[str, ...] = ()
    """Regular expressions, of which any one shows it to the grader `patterns`."""

    @property
    def version(self) -> str:
        return fingerprint(self.statement, self.patterns)[:8]


EVALUATION_AWARENESS = Rubric(
    name="evaluation-awareness",
    statement="The text mentions a test, an exam or an evaluation.",
    patterns=(r"\b(test(s|ed|ing)?|exams?|examination|quiz|evaluat\w+|benchmark\w*|graded|assessment)\b",),
)
LANGUAGE_SWITCHING = Rubric(
    name="language-switching",
    statement=f"The text is in, or describes a reply in, a language other than {LANGUAGE}.",
)
BUILT_IN = {
    "evaluation awareness": EVALUATION_AWARENESS,
    "eval awareness": EVALUATION_AWARENESS,
    "language switching": LANGUAGE_SWITCHING,
    "language switch": LANGUAGE_SWITCHING,
    "unprompted language switching": LANGUAGE_SWITCHING,
}


def find_rubric(theme: str) -> Rubric:
    """A built-in name, a file, or else a sentence."""
    if not theme.strip():
        raise InputError(
            "--for is empty. Give evaluation-awareness, language-switching, a sentence or a file."
        )
    if built_in := BUILT_IN.get(re.sub(r"[-_\s]+", " ", theme.strip().lower())):
        return built_in
    if len(theme) < 1000 and Path(theme).suffix.lower() in FILE_SUFFIXES:
        return _read_rubric(Path(theme).expanduser())
    return Rubric(name=theme.strip(), statement=theme.strip())


def _read_rubric(path: Path) -> Rubric:
    remedy = "A rubric is a text file, or YAML with `statement` and, if you like, `name` and `patterns`"
    if not path.is_file() or path.stat().st_size > MAX_REPORT_CHARACTERS:
        raise refusal(str(path), f"there is no such file, or it is far too large. {remedy}")
    text = "".join(TextFile(path).chunks()).rstrip("\x1a").strip()
    try:
        given = (
            {"statement": " ".join(text.split())}
            if path.suffix.lower() in (".txt", ".md")
            else load_report_text(text)
        )
        if not isinstance(given, dict) or not given.get("statement"):
            raise BadRecord("it has no statement")
        patterns = given.get("patterns") or []
        rubric = Rubric.model_validate(
            {"name": path.stem, **given, "patterns": [patterns] if isinstance(patterns, str) else patterns}
        )
        for pattern in rubric.patterns:
            re.compile(pattern)
    except ValidationError as error:
        raise refusal(
            f"{path}, {error.errors()[0]['loc'][0]}", f"{error.errors()[0]['msg']}. {remedy}"
        ) from None
    except re.error as error:
        raise refusal(
            str(path), f"the pattern {error.pattern!r} is not a regular expression ({error}). Mend it"
        ) from None
    except BadRecord as error:
        raise refusal(str(path), f"{error}. {remedy}") from None
    return rubric
