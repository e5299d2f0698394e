"""Cross-compiles generated C to programs and libraries."""

from neonsmith.toolchain.program import Program

__all__ = ["Program"]
