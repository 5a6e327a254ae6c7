"""Making a build: reading the corpus, embedding and sketching what is new, and publishing."""
