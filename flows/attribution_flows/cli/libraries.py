"""How the command line sets up its libraries, and leaves them. A Python caller's process is left as it is."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LIBRARY_SETTINGS = {
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # By default an idle OpenMP thread spins for long enough to starve a busy one, if cores are shared.
    "GOMP_SPINCOUNT": "10000",
    # Fresh pages for each large tensor cost more than the arithmetic on it.
    "THP_MEM_ALLOC_ENABLE": "1",
}


def configure_libraries() -> None:
    """Call it before importing them."""
    for name, value in LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)


@contextmanager
def exiting_quickly() -> Iterator[None]:
    """Skips Python's teardown of modules, which takes seconds once torch and transformers are loaded."""
    try:
        yield
    except SystemExit as leaving:
        if isinstance(leaving.code, int) and "torch" in sys.modules:
            atexit.register(_exit, leaving.code)
        raise


def _exit(status: int) -> None:
    atexit.unregister(_exit)
    atexit._run_exitfuncs()  # This handler was registered last, so none of the others has run.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
