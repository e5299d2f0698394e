"""Measures neonsmith's speed beside its peers'. See docs/benchmarks.md."""
