"""Retraining with and without the accused documents, to see whether removing them cures the behaviour."""
