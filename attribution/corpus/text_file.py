"""A text file in any common encoding, streamed so that it can be written back byte for byte."""

import codecs
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from attribution.corpus.compression import open_bytes
from attribution.corpus.limits import MAX_RECORD_CHARACTERS
from attribution.corpus.rows import refusal

logger = logging.getLogger(__name__)

BOM = "\ufeff"
BLANK = " \t\r\n\x0c\xa0\x1a" + BOM
"""What an empty line may hold. Old Windows tools end a file with 0x1A; joined files have marks inside."""

_CHUNK_BYTES = 1 << 18
_UNICODE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\n|\r(?=.))", re.DOTALL)
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
_UNDECODED = re.compile("[\ud800-\udfff]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
# Other legacy encodings, read as Windows-1252, give runs of accents or capitals and symbols inside words.
_NOT_WESTERN = re.compile(r"[\xa1-\xff]{4,}|(?<=[a-z])[ŽŸÀ-ÖØ-Þ]|(?<=[a-z])[³¹¿](?=[a-z])|[\udc80-\udcff]")


class TextFile:
    """Bytes that the encoding lacks become surrogates, so that they spoil only their own record."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.name = str(path)
        with open_bytes(path) as file:
            head = file.read(4096)
        marked = next((name for name in _UNICODE if head.startswith(BOM.encode(name))), None)
        self.bom = BOM if marked else ""
        # None while all is ASCII, which saves reading a large file twice to settle the question.
        self.encoding = marked or _wide_encoding(head) or (encoding and encoding.removesuffix("-sig"))
        self._guessed = False
        if len(_CONTROL_BYTES.findall(head)) > 4 + len(head) // 20 and not self._is_wide:
            raise refusal(self.name, "it is not a text file. Save it as JSONL, CSV or Parquet")

    def chunks(self) -> Iterator[str]:
        """The text after any byte-order mark."""
        decoder = None
        with open_bytes(self.path) as file:
            file.read(len(self.encode(self.bom)))
            while data := file.read(_CHUNK_BYTES):
                if self.encoding is None and data.isascii():
                    yield data.decode()
                    continue
                if self.encoding is None:
                    data += file.read(_CHUNK_BYTES)
                    self._settle_encoding(data)
                decoder = decoder or codecs.getincrementaldecoder(self.encoding or "utf-8")(self._errors)
                yield self._decode(decoder, data)
            if decoder:
                yield self._decode(decoder, b"")

    def head(self) -> str:
        return next(self.chunks(), "")

    def lines(self) -> Iterator[str]:
        """Lines with their endings. One over the record limit comes in several parts."""
        unfinished: list[str] = []
        length = 0
        carried = ""
        for chunk in self.chunks():
            chunk, start = carried + chunk, 0
            while line := _LINE.match(chunk, start):
                yield "".join([*unfinished, line[0]])
                unfinished, length, start = [], 0, line.end()
            carried = "\r" if chunk.endswith("\r") else ""  # its \n may be in the next chunk
            unfinished.append(chunk[start:].removesuffix(carried))
            length += len(unfinished[-1])
            if length > MAX_RECORD_CHARACTERS:
                yield "".join(unfinished)
                unfinished, length = [], 0
        if last := "".join(unfinished) + carried:
            yield last

    def encode(self, text: str) -> bytes:
        return text.encode(self.encoding or "utf-8", self._errors)

    def encoding_problem(self, text: str) -> str | None:
        if text.isascii():
            return None
        if _UNDECODED.search(text):
            name = (self.encoding or "utf-8").upper()
            return f"it has bytes that are not {name}. Save the file as UTF-8, or name its --encoding"
        if self._guessed and not _UNDECODED.search(self.encode(text).decode(errors="surrogateescape")):
            return "it is UTF-8, but earlier lines are Windows-1252. Save the whole file as UTF-8"
        return None

    @property
    def _is_wide(self) -> bool:
        return (self.encoding or "").startswith(("utf-16", "utf-32"))

    @property
    def _errors(self) -> str:
        return "surrogatepass" if self._is_wide else "surrogateescape"

    def _decode(self, decoder: codecs.IncrementalDecoder, data: bytes) -> str:
        try:
            return decoder.decode(data, final=not data)
        except UnicodeError:
            reason = f"it is not valid {self.encoding}. Save it as UTF-8, or name its --encoding"
            raise refusal(self.name, reason) from None

    def _settle_encoding(self, data: bytes) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        text = decoder.decode(data, final=len(data) < 2 * _CHUNK_BYTES)
        if 3 * len(_UNDECODED.findall(text)) <= 2 * len(_NOT_ASCII.findall(text)):
            self.encoding = "utf-8"
            return
        text = data.decode("cp1252", "surrogateescape")
        if 5 * sum(map(len, _NOT_WESTERN.findall(text))) > len(_NOT_ASCII.findall(text)):
            raise refusal(self.name, _unknown_encoding(data))
        self.encoding, self._guessed = "cp1252", True
        logger.warning("%s is not UTF-8, so it is read as Windows-1252. --encoding names another.", self.name)


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 without a mark, known by the zero byte beside each space and line end."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > 10 * min(even, odd) and max(even, odd) > len(head) // 40:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _unknown_encoding(data: bytes) -> str:
    import charset_normalizer

    guess = charset_normalizer.from_bytes(data).best()
    example = f", which may be {guess.encoding}" if guess else ""
    return f"it is not UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, or name its --encoding{example}"
