"""Fine-tunes with known causes, for measuring the ranker."""
