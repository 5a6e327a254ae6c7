"""NLAs in our own format: the model under a LoRA as the verbalizer, and truncated as the reconstructor."""
