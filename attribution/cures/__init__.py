"""Where a cause is cured: choosing documents, writing a corpus without them, and retraining on it."""
