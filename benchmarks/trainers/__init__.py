"""Compares our tokens and loss masks with those that LLaMA-Factory and axolotl really train on."""
