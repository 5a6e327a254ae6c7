"""Trace a fine-tuned model's behaviour to the documents that taught it."""
