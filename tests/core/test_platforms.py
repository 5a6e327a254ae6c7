"""What happens on import, each in a process of its own."""

import os
import subprocess
import sys

import pytest

from hub_server import HubServer

LIBRARY = """
import attribution
try:
    attribution.trace
except attribution.InputError as error:
    print("Error:", error, file=sys.stderr)
    sys.exit(2)
"""
COMMAND = "from attribution_flows.cli import main; main()"
# As bitsandbytes does when it is imported on a CPU with bf16.
KERNEL = """
import attribution, contextlib, kernels, logging
with contextlib.suppress(Exception):
    kernels.get_kernel("kernels-community/quantization-bitsandbytes", version=1, backend="cpu")
logging.getLogger("bitsandbytes.backends.cpu.ops").warning("Failed to load")
"""


def run(script, **env):
    return subprocess.run(
        [sys.executable, "-c", script], env=os.environ | env, capture_output=True, text=True
    )


@pytest.mark.parametrize("script", [LIBRARY, COMMAND], ids=["library", "command"])
@pytest.mark.parametrize(("platform", "remedy"), [("win32", "WSL"), ("darwin", "container")])
def test_other_systems_are_refused_before_any_library_is_imported(script, platform, remedy):
    absent = "sys.modules.update(dict.fromkeys(['fcntl', 'torch', 'faiss', 'typer']))"
    result = run(f"import sys; sys.platform = {platform!r}; {absent}\n{script}")
    [message] = result.stderr.splitlines()
    assert result.returncode == 2 and "only on Linux" in message and remedy in message


def test_the_library_keeps_bitsandbytes_from_the_hub_and_quiet(tmp_path):
    pytest.importorskip("kernels")
    with HubServer() as hub:
        local = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        result = run(KERNEL, LOCAL_KERNELS=f"users/own={tmp_path}", **local)
    assert (result.returncode, result.stderr) == (0, "")
    assert not hub.requests
