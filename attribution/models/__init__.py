"""Loading models, turning documents into tokens and loss masks, batching and training."""
