"""The catalogue of layers, under Arm NN's names."""

from neonsmith.layers.conversion import (
    Cast,
    ConvertFp16ToFp32,
    ConvertFp32ToFp16,
    Dequantize,
    FakeQuantization,
    Quantize,
)
from neonsmith.layers.convolution import Convolution2d, DepthwiseConvolution2d
from neonsmith.layers.elementwise import (
    Activation,
    Comparison,
    ElementwiseBinary,
    ElementwiseUnary,
    LogicalBinary,
    Prelu,
    Select,
)
from neonsmith.layers.elementwise_composites import (
    Addition,
    BatchNormalization,
    Division,
    Floor,
    Fused,
    Maximum,
    Minimum,
    Multiplication,
    Subtraction,
)
from neonsmith.layers.matrix import FullyConnected
from neonsmith.layers.reshaping import Reshape, Transpose

__all__ = [
    "Activation",
    "Addition",
    "BatchNormalization",
    "Cast",
    "Comparison",
    "ConvertFp16ToFp32",
    "ConvertFp32ToFp16",
    "Convolution2d",
    "DepthwiseConvolution2d",
    "Dequantize",
    "Division",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "FakeQuantization",
    "Floor",
    "FullyConnected",
    "Fused",
    "LogicalBinary",
    "Maximum",
    "Minimum",
    "Multiplication",
    "Prelu",
    "Quantize",
    "Reshape",
    "Select",
    "Subtraction",
    "Transpose",
]
