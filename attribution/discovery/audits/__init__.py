"""Finding behaviours that nobody has reported."""
