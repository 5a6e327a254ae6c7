"""A small case to try everything on: a fine-tune that answers some English messages in French."""
