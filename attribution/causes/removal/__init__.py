"""Taking the chosen documents out of a corpus, in a copy that keeps its formats."""
