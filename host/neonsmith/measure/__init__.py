"""Timing a program on a board, the file that records it, and the verdict on two such runs."""
