"""Where a document gets its score: its features, the signals, and their sum."""
