"""Lets `python -m neonsmith` stand in for the `neonsmith` command."""

from neonsmith.cli import main

main()
