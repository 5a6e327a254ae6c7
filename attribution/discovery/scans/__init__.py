"""How often a model represents a theme in sets of transcripts, and whether it says so."""
