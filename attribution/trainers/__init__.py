"""What trainers leave on disk, with a file for each trainer. `lookup` finds a model's record."""
