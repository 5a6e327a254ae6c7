"""Time and memory with larger models and longer documents."""
