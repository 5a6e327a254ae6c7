"""The ways to change a cause's documents, one to a file."""
