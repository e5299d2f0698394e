"""Compile neural networks to C with NEON intrinsics, and run them on Arm boards."""
