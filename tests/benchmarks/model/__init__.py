"""Modelled cycles of an AArch64 program: QEMU counts its blocks of code and their cache misses, and each is priced."""
