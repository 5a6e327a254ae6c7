"""NLAs in the published format: two Hugging Face checkpoints, each with a sidecar."""
