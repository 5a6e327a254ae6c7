"""Copies of a corpus that keep its formats."""
