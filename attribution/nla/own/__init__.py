"""NLAs in our own format: an adapter on the target, read-outs that prompt it, and a small reconstructor."""
