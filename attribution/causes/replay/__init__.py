"""Training briefly from the base on the suspects, to see whether the behaviour comes back."""
