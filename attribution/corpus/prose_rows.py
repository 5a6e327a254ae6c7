"""Plain text and Markdown."""

from collections.abc import Iterator

from attribution.corpus.limits import MAX_RECORD_CHARACTERS, MAX_RECORD_LINES, TOO_LARGE
from attribution.corpus.rows import Piece, Row, place, refusal
from attribution.corpus.text_file import BLANK, BOM, TextFile


def prose_pieces(file: TextFile, unit: str) -> Iterator[Piece]:
    """A record for each paragraph, each line, or the whole file."""
    lines: list[str] = []
    gap: list[str] = []
    start = length = 0
    for number, line in enumerate(file.lines(), 1):
        is_blank = not line.strip(BLANK)
        if lines and (unit == "line" or (unit == "paragraph" and is_blank)):
            yield _row(lines, gap, start)
            lines, gap, length = [], [], 0
        if is_blank and not lines and not start:
            yield line
            continue
        if not lines and not is_blank:
            start = number
        (gap if is_blank and not lines else lines).append(line)
        length += len(line)
        if length > MAX_RECORD_CHARACTERS or len(lines) + len(gap) > MAX_RECORD_LINES:
            raise refusal(place(file.name, start), f"{TOO_LARGE}, or pass --text-unit line")
    yield _row(lines, gap, start) if lines else "".join(gap)


def _row(lines: list[str], gap: list[str], start: int) -> Row:
    raw = "".join(lines)
    text = raw.replace("\r\n", "\n").replace("\r", "\n").lstrip(BOM).rstrip(BLANK)
    return Row({"text": text}, start, raw=raw, separator="".join(gap))
