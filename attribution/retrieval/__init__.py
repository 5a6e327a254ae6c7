"""Every search of a build, and the shortlist that they make."""
