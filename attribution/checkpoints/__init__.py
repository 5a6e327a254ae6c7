"""A model's files: finding them in a folder or on the hub, and reading their weights."""
