"""Users' files, read into documents and reports."""
