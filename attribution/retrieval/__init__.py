"""Text embeddings, and searching them with FAISS."""
