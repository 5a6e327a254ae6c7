"""One trace: explaining a behaviour, retrieving a shortlist, and ranking it."""
