"""Reads one raw input tensor, and prints the class with the highest score. Put the built folder on PYTHONPATH."""

import sys

import digits
import numpy as np

model = digits.load()
(port,) = model.inputs.values()
picture = np.frombuffer(sys.stdin.buffer.read(), port.dtype).reshape(port.shape)
(scores,) = model(picture).values()
print(scores.argmax())
