"""The page of a run, a scan or an audit, by its id."""

from contextlib import suppress
from pathlib import Path

from attribution.core.files import PAGE_FILE
from attribution.pages.audit_page import write_audit_page
from attribution.pages.run_page import write_page
from attribution.pages.scan_page import write_scan_page
from attribution.store.home import Home, HomeLike
from attribution.store.stored_run import StoredRun


def fresh_page(name: str, home: HomeLike) -> Path:
    """Written again where it can be, since its commands name the home, which may have moved."""
    place = Home.at(home).open()
    for parent, write in [(place.scans, write_scan_page), (place.audits, write_audit_page)]:
        if name in {page.parent.name for page in parent.glob(f"*/{PAGE_FILE}")}:
            with suppress(PermissionError):
                write(parent / name)
            return parent / name / PAGE_FILE
    run = StoredRun.named(name, home)
    with suppress(PermissionError):
        write_page(run)
    return run.page
