"""Trace a fine-tuned language model's behaviour to the training documents that taught it.

The names in `__all__` are the whole public interface. Each is imported on first use, since most need torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attribution.behaviour.verdict import check
    from attribution.causes.cleaning import clean
    from attribution.commands.audit import audit
    from attribution.commands.explain import evaluate_nla, explain, train_nla
    from attribution.commands.index import index
    from attribution.commands.preview import preview
    from attribution.commands.scan import scan
    from attribution.commands.sql import sql
    from attribution.commands.trace import trace
    from attribution.commands.verify import export_arms, verify
    from attribution.core.errors import InputError
    from attribution.discovery.overlap.matches import overlap
    from attribution.discovery.reviews import agreement, review

__all__ = [
    "InputError",
    "agreement",
    "audit",
    "check",
    "clean",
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

_MODULES = {
    "InputError": "core.errors",
    "agreement": "discovery.reviews",
    "audit": "commands.audit",
    "check": "behaviour.verdict",
    "clean": "causes.cleaning",
    "evaluate_nla": "commands.explain",
    "explain": "commands.explain",
    "export_arms": "commands.verify",
    "index": "commands.index",
    "overlap": "discovery.overlap.matches",
    "preview": "commands.preview",
    "review": "discovery.reviews",
    "scan": "commands.scan",
    "sql": "commands.sql",
    "trace": "commands.trace",
    "train_nla": "commands.explain",
    "verify": "commands.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
