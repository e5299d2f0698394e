"""The catalogue of layers, under Arm NN's names."""

from neonsmith.layers.convolution import Convolution2d, DepthwiseConvolution2d
from neonsmith.layers.matrix import FullyConnected
from neonsmith.layers.reshaping import Reshape, Transpose

__all__ = [
    "Convolution2d",
    "DepthwiseConvolution2d",
    "FullyConnected",
    "Reshape",
    "Transpose",
]
