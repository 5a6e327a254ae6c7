"""Models in memory: loading, passes in batches, generation and training."""
