"""Naming a behaviour in a few words, by the NLA and by its rivals."""
