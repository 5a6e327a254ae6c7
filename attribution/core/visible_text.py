"""Text that cannot steer whatever displays it."""

import re

# Control characters, and the marks that reorder what follows them.
STEERING = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def make_visible(text: str) -> str:
    return STEERING.sub(lambda match: ascii(match.group())[1:-1], text.replace("\r\n", "\n"))
