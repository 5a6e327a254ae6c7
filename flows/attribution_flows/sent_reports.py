"""What a form or a request gives as a report: its content, a sentence, or one that this home drafted."""

import re
from pathlib import Path
from typing import Any

from attribution.core.errors import located, refusal
from attribution.corpus.limits import MAX_REPORT_CHARACTERS
from attribution.corpus.report import Report, parse_report, read_report
from attribution.corpus.report_syntax import load_report_text
from attribution.store.home import Home

ORIGIN = "the report"
OWN_REPORTS = ("audits/*/draft-*.yaml", "scans/*/report-*.yaml", "runs/*/report.json")
FILE_NAME = re.compile(r"(?:[~.]*/.*|\S*[/\\]\S*|.*\.(?:ya?ml|jsonl?|txt|md|csv|eval))", re.IGNORECASE)
STRUCTURED = re.compile(
    r"""(?im)\A\s*[\[{]|^\s*-?\s*["']?(?:title|description|examples|controls|messages|role)["']?\s*:"""
)
NOT_OURS = (
    "a server opens no files but the reports that this home's audits, scans and runs wrote. "
    "Send the report's content, not its name"
)


def read_sent_report(sent: dict[str, Any] | str, home: Home) -> Report:
    if len(str(sent)) > MAX_REPORT_CHARACTERS:
        raise refusal(ORIGIN, f"it is over {MAX_REPORT_CHARACTERS:,} characters. Keep fewer examples")
    if not isinstance(sent, str):
        return parse_report(sent, ORIGIN)
    if STRUCTURED.search(sent):
        with located(ORIGIN):
            return parse_report(load_report_text(sent), ORIGIN)
    if FILE_NAME.fullmatch(name := sent.strip()):
        return read_report(_own_report(name, home))
    return parse_report({"title": name.partition("\n")[0][:120], "description": name}, ORIGIN)


def _own_report(name: str, home: Home) -> Path:
    """The name is only compared with the home's own files, so nothing else is ever looked at."""
    for path in (path for pattern in OWN_REPORTS for path in home.path.glob(pattern)):
        if Path(name).parts[-3:] == path.parts[-3:] and not path.is_symlink():
            return path
    raise refusal(ORIGIN, NOT_OURS)
