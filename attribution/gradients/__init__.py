"""Gradient sketches of documents and behaviours, and the scores between them."""
