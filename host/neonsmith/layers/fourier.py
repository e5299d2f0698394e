"""The Fourier transform of audio front ends."""

from dataclasses import dataclass

import numpy as np

from neonsmith.errors import require
from neonsmith.graph import Array, Layer, Tensor, TensorInfo


@dataclass(frozen=True)
class RealFft(Layer):
    """The discrete Fourier transform along a last axis of n floats, where n is a power of two.

    It gives the real parts and then the imaginary parts of the n / 2 + 1 frequencies that are not negative.
    """

    def infer(self, x: Tensor) -> tuple[TensorInfo, TensorInfo]:
        require(x.dtype.kind == "f", "the data must be float")
        require(x.rank and x.shape[-1] >= 2 and x.shape[-1].bit_count() == 1, "the last axis must be 2, 4, 8, ... long")
        half = x.info.with_shape((*x.shape[:-1], x.shape[-1] // 2 + 1))
        return half, half

    def evaluate(self, x: Tensor) -> tuple[Array, Array]:
        spectrum = np.fft.rfft(x.value.astype(np.float64))
        return spectrum.real, spectrum.imag
