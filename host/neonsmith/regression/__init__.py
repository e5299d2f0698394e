"""Regression tests on boards: suites, their goldens and baselines, and what pytest makes of them."""
