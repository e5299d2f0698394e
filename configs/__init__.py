"""Descriptions of cores and toolchains."""
