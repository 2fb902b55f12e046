"""Studies and benchmarks that are too long for the tests. They use only the public API."""
