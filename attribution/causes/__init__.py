"""Decides which documents are accused: the cut, the groups of suspects, the replay and the finding."""
