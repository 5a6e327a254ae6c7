"""Trace a fine-tuned language model's behaviour to the training documents that taught it.

The names in `__all__` are the whole public interface. Each is imported on first use, since most need torch.
"""

import logging
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from attribution.core.platforms import require_linux
from attribution.core.telemetry import turn_off_telemetry

if TYPE_CHECKING:
    from attribution.commands.agreement import agreement
    from attribution.commands.audit import audit
    from attribution.commands.check import check
    from attribution.commands.clean import clean
    from attribution.commands.cure import cure
    from attribution.commands.evaluate_nla import evaluate_nla
    from attribution.commands.explain import explain
    from attribution.commands.export_arms import export_arms
    from attribution.commands.index import index
    from attribution.commands.overlap import overlap
    from attribution.commands.preview import preview
    from attribution.commands.review import review
    from attribution.commands.scan import scan
    from attribution.commands.sql import sql
    from attribution.commands.trace import trace
    from attribution.commands.train_nla import train_nla
    from attribution.commands.verify import verify
    from attribution.core.errors import InputError
    from attribution.models.models import ModelCache

__all__ = [
    "InputError",
    "ModelCache",
    "agreement",
    "audit",
    "check",
    "clean",
    "cure",
    "evaluate_nla",
    "explain",
    "export_arms",
    "index",
    "overlap",
    "preview",
    "review",
    "scan",
    "sql",
    "trace",
    "train_nla",
    "verify",
]

_MODULES = {name: f"commands.{name}" for name in __all__} | {
    "InputError": "core.errors",
    "ModelCache": "models.models",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name != "InputError":
        require_linux()
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _keep_bitsandbytes_local() -> None:
    """On a CPU with bf16, importing it fetches native code from the hub, or warns. We never call it."""
    kernel, overrides = "kernels-community/quantization-bitsandbytes", os.environ.get("LOCAL_KERNELS", "")
    if kernel not in overrides:
        os.environ["LOCAL_KERNELS"] = f"{overrides}:{kernel}={os.devnull}".lstrip(":")
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)


_keep_bitsandbytes_local()
turn_off_telemetry()
