"""Where a document is accused: the cut-off, grouping into causes, retraining experiments and cleaning."""
