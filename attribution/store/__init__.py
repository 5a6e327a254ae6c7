"""What lies in a home: segments, builds, runs and the DuckDB views over them."""
