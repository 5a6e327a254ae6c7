"""From a ranking to causes, and from causes to a cleaned corpus."""
