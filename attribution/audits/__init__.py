"""Finding behaviours that nobody has reported, and benchmark items that training has seen."""
