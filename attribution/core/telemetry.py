"""Hugging Face's libraries call home only if the user has asked them to."""

import os
import sys

SWITCHES = {
    "HF_HUB_DISABLE_TELEMETRY": ("huggingface_hub.constants", True),
    "HF_UPDATE_DOWNLOAD_COUNTS": ("datasets.config", False),
}
"""Each variable, the module that reads it into a constant of the same name, and the value that is quiet."""


def turn_off_telemetry() -> None:
    """Also where a notebook has imported the libraries first. A variable that the user has set is obeyed."""
    for name, (module, quiet) in SWITCHES.items():
        if not os.environ.get(name):
            os.environ[name] = str(int(quiet))
            if module in sys.modules:
                setattr(sys.modules[module], name, quiet)
