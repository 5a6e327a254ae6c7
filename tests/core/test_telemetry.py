import os
import subprocess
import sys

import pytest

ASK = "print(hub.HF_HUB_DISABLE_TELEMETRY, os.environ['HF_UPDATE_DOWNLOAD_COUNTS'])"


@pytest.mark.parametrize(
    ("imports", "given", "printed"),
    [
        ("attribution, huggingface_hub.constants as hub", {}, "True 0"),
        ("huggingface_hub.constants as hub, attribution", {}, "True 0"),
        ("huggingface_hub.constants as hub, attribution", {"HF_HUB_DISABLE_TELEMETRY": "0"}, "False 0"),
    ],
)
def test_telemetry_is_off_in_python_unless_asked_for(imports, given, printed):
    unset = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "DO_NOT_TRACK", "DISABLE_TELE"))}
    script = [sys.executable, "-c", f"import os, {imports}; {ASK}"]
    assert subprocess.check_output(script, env=unset | given, text=True).strip() == printed
