"""Benchmark items that training has seen, word for word or reworded."""
