"""The Natural Language Autoencoder: activations to text, and back."""
