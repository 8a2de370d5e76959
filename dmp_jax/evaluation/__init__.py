"""Benchmark protocols and their metrics."""
