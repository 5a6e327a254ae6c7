"""The one error that means "the input is at fault"."""


class InputError(Exception):
    """Bad input. The message names the place and the remedy; the command line exits with status 2."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__
