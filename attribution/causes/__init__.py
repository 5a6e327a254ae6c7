"""Where a document is accused and tested: the cut, the groups of suspects, the replay and the finding."""
