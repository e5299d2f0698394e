"""Converts the Fourier transform, and the operators that take its complex results apart."""

import numpy as np

from neonsmith import layers
from neonsmith.errors import require
from neonsmith.graph import Tensor
from neonsmith.importers import limits
from neonsmith.importers.spelling import integers
from neonsmith.importers.tflite.operation import Complex, Operation, converts


@converts("RFFT2D", note="its complex result can be moved, but cannot be an output of the model")
def real_fft(op: Operation, x: Tensor, lengths: Tensor) -> Complex:
    """The last two axes are cut, or padded with zeros, to the lengths."""
    sizes = integers(lengths, "lengths")
    require(x.rank >= 2 and len(sizes) == 2 and min(sizes) >= 1, "it needs two axes, and a positive length for each")
    shape = (*x.shape[:-2], *sizes)
    if any(size > wanted for size, wanted in zip(x.shape, shape, strict=True)):
        x = op.step(layers.StridedSlice((0,) * x.rank, shape), x)
    if x.shape != shape:
        x = op.step(layers.Pad(tuple((0, wanted - size) for size, wanted in zip(x.shape, shape, strict=True))), x)
    real, imaginary = op.add_all(layers.RealFft(), x)
    if sizes[0] == 1:  # as in every spectrogram
        return Complex(real, imaginary)

    limits.check_tensor(op.name, (sizes[0], sizes[0]), 64)
    turns = np.fft.fft(np.eye(sizes[0])).astype(np.complex64)
    stacked = op.step(layers.Concat(-2), real, imaginary)
    matrices = np.hstack([turns.real, -turns.imag]), np.hstack([turns.imag, turns.real])
    return Complex(*(op.step(layers.BatchMatMul(), matrix, stacked) for matrix in matrices))


@converts("COMPLEX_ABS", "IMAG", "REAL")
def complex_part(op: Operation, x: Complex) -> Tensor:
    if op.kind != "COMPLEX_ABS":
        return x.real if op.kind == "REAL" else x.imaginary
    squares = (op.step(layers.Activation("square"), half) for half in (x.real, x.imaginary))
    return op.add(layers.ElementwiseUnary("sqrt"), op.step(layers.ElementwiseBinary("add"), *squares))
