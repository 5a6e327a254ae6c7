"""Which device does the work, and telling the user of it."""

import logging
import os
import re
from pathlib import Path

import torch
from torch import nn

logger = logging.getLogger(__name__)

CPU = torch.device("cpu")
DEVICE_FILES = Path("/dev")
PRECISIONS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() and not _is_too_old() else "cpu")


def usable_cards() -> int:
    """How many GPUs torch can run on. Its own count includes those whose driver is too old for it."""
    return torch.cuda.device_count() if best_device().type == "cuda" else 0


def free_bytes(card: torch.device) -> int:
    """What torch could still allocate on a GPU, with the blocks that it keeps for reuse."""
    kept = torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card)
    return torch.cuda.mem_get_info(card)[0] + kept


def avoid_cudnn_attention() -> None:
    """For the whole process. cuDNN plans anew for every length, which nearly halves the speed of decoding."""
    torch.backends.cuda.enable_cudnn_sdp(False)


def announce(subject: str, network: nn.Module, detail: str = "") -> None:
    """Logs where a network runs and in what precision, and warns of a GPU that stands idle."""
    if reason := _why_unused():
        logger.warning("This machine has a GPU, but the CPU is used: %s", reason)
    parameters = list(network.parameters())
    cards = sorted({it.device.index for it in parameters if it.is_cuda})
    places = [f"GPU {card} ({torch.cuda.get_device_name(card)})" for card in cards] or ["the CPU"]
    dtype = next(it.dtype for it in parameters if it.is_floating_point())
    packed = "" if all(it.is_floating_point() for it in parameters) else ", on a quantised base"
    precision = f"{PRECISIONS.get(dtype, dtype)}{packed}{detail}"
    logger.info("%s runs on %s in %s.", subject, " and ".join(places), precision)


def _is_too_old() -> bool:
    """Whether the card predates all that torch was compiled for, so that its first kernel would fail."""
    compiled = [
        int(number) for number in re.findall(r"(?:sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))
    ]
    major, minor = torch.cuda.get_device_capability()
    return 10 * major + minor < min(compiled, default=0)


def _why_unused() -> str | None:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or best_device().type == "cuda":
        return None
    if torch.cuda.is_available():
        return (
            f"torch {torch.__version__} has no kernels for a card as old as the "
            f"{torch.cuda.get_device_name()}. Install a torch built for an earlier CUDA."
        )
    # A torch without CUDA counts no cards, but the driver makes a file for each.
    if not torch.cuda.device_count() and not any(DEVICE_FILES.glob("nvidia[0-9]*")):
        return None
    if not torch.version.cuda:
        return f"torch {torch.__version__} was built without CUDA. Install a build that has it."
    return (
        f"the driver cannot start CUDA {torch.version.cuda}, which torch {torch.__version__} needs. "
        "Update the driver, or install a torch built for the CUDA version that `nvidia-smi` shows."
    )
