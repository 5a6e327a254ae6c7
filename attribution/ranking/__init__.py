"""Scores documents: their features, the signals, and the signals' weighted sum."""
