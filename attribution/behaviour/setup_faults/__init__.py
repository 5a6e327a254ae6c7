"""Faults in how training was set up, which no single document is guilty of."""

from attribution.behaviour.setup_faults.explaining import explains
from attribution.behaviour.setup_faults.fault import Fault
from attribution.behaviour.setup_faults.search import find_faults

__all__ = ["Fault", "explains", "find_faults"]
