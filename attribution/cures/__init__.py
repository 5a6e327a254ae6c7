"""Curing a behaviour: choosing documents, applying a remedy to the corpus, and retraining on the result."""
