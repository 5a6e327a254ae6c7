"""The remedies, one to a module: ways to change the corpus so that it stops teaching a behaviour."""
