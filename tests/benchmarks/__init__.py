"""Measures neonsmith's speed beside its peers'. See docs/performance.md."""
