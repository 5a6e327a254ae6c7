"""Finding what to trace: audits, scans, benchmark overlap, and reviews of what they find."""
