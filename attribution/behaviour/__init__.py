"""Finds a report's behaviour tokens, and checks whether it reproduces and when it was learned."""
