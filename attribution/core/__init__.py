"""Errors, progress, fingerprints, settings and what runs a job's steps. No science."""
