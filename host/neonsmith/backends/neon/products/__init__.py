"""Convolution, depthwise and fully connected layers with constant weights, alone or fused with their neighbours."""

from neonsmith.backends.neon.products.family import FAMILY

__all__ = ["FAMILY"]
