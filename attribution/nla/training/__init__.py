"""Making an NLA from a model, a corpus and a time budget."""
