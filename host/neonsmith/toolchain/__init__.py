"""Cross-compiles generated C to programs and libraries."""

from neonsmith.toolchain.compiler import Compiler
from neonsmith.toolchain.linking import link_program
from neonsmith.toolchain.program import Program

__all__ = ["Compiler", "Program", "link_program"]
