"""The text that the shipped NLA is trained on."""
