"""What it takes to run NLAs of formats 1 to 4, which fill a template from linear read-outs."""
