"""Which tokens of a report are the behaviour, whether it reproduces, and when it came in."""
