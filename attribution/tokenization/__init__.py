"""Documents to tokens, as training saw them: chat templates, loss masks and truncation."""
