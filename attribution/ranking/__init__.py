"""Where a document gets its score: the signals, how they combine, and the shortlist."""
