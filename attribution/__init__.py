"""Trace a fine-tuned language model's behaviour to the training documents that taught it.

The names in `__all__` are the whole public interface. Each is imported on first use, since most need torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from attribution.audits.auditor import audit
    from attribution.audits.overlap import overlap
    from attribution.causes.cleaning import clean
    from attribution.checking.verdict import check
    from attribution.errors import InputError
    from attribution.indexing.building import index
    from attribution.indexing.preview import preview
    from attribution.nla.operations import evaluate_nla, explain, train_nla
    from attribution.proof.verification import export_arms, verify
    from attribution.scans.reviews import agreement, review
    from attribution.scans.scanner import scan
    from attribution.store.querying import sql
    from attribution.tracing.tracer import trace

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
    "InputError": "errors",
    "agreement": "scans.reviews",
    "audit": "audits.auditor",
    "check": "checking.verdict",
    "clean": "causes.cleaning",
    "evaluate_nla": "nla.operations",
    "explain": "nla.operations",
    "export_arms": "proof.verification",
    "index": "indexing.building",
    "overlap": "audits.overlap",
    "preview": "indexing.preview",
    "review": "scans.reviews",
    "scan": "scans.scanner",
    "sql": "store.querying",
    "trace": "tracing.tracer",
    "train_nla": "nla.operations",
    "verify": "proof.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
