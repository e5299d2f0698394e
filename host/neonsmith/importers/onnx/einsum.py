"""Converts Einsum, as products of matrices from left to right."""

import math
import re
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto

from neonsmith import layers
from neonsmith.errors import require
from neonsmith.graph import Tensor
from neonsmith.importers.onnx.nodes import text
from neonsmith.importers.onnx.operation import Operation, converts

ELLIPSIS = "76543210"  # the labels of the axes that "..." stands for, aligned at the last


class Term(NamedTuple):
    tensor: Tensor
    labels: str  # one for each axis

    def sizes(self, labels: str) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]


@converts("Einsum")
def einsum(op: Operation, *inputs: Tensor) -> Tensor:
    equation = text(op.attribute("equation", AttributeProto.STRING)).replace(" ", "")
    left, arrow, right = equation.partition("->")
    parts = left.split(",")
    fits = len(parts) == len(inputs) and all(re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", p) for p in (*parts, right))
    require(fits, f"its attribute equation, {equation!r}, is not one for {len(inputs)} inputs")
    spelled = [part.replace("...", ELLIPSIS[5 + len(part) - x.rank :]) for part, x in zip(parts, inputs, strict=True)]
    require([*map(len, spelled)] == [x.rank for x in inputs], f"its equation, {equation!r}, does not fit its inputs")
    used = "".join(spelled)
    once = "".join(sorted(label for label in used if label.isalpha() and used.count(label) == 1))
    wanted = (right if arrow else f"...{once}").replace("...", "".join(label for label in ELLIPSIS if label in used))

    result, *others = (_diagonal(op, Term(*pair)) for pair in zip(inputs, spelled, strict=True))
    for index, term in enumerate(others):
        result = _product(op, result, term, wanted + "".join(later.labels for later in others[index + 1 :]))
    return _ordered(op, _summed(op, result, wanted), wanted)


def _diagonal(op: Operation, term: Term) -> Term:
    """Make one axis of those that have the same label."""
    x, labels = term
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            size = x.shape[first]
            require(size == x.shape[last], f"the axes {label!r} of {term.tensor.name!r} differ in size")
            x = op.move_axis(op.move_axis(x, last, -1), first, -1)
            flat = op.reshape(x, (*x.shape[:-2], size * size))
            x = op.step(layers.StridedSlice.along(flat.rank - 1, 0, None, size + 1), flat)
            labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return Term(x, labels)


def _product(op: Operation, a: Term, b: Term, needed: str) -> Term:
    a, b = _summed(op, a, needed + b.labels), _summed(op, b, needed + a.labels)
    batch = "".join(label for label in a.labels if label in b.labels and label in needed)
    depth = "".join(label for label in a.labels if label not in needed)
    rows, columns = ("".join(label for label in x.labels if label not in batch + depth) for x in (a, b))
    deep = np.broadcast_shapes(tuple(a.sizes(depth)), tuple(b.sizes(depth)))

    def matrices(term: Term, own: str) -> Tensor:
        whole = layers.BroadcastTo((*term.sizes(batch + own), *deep))
        x = op.step(whole, _ordered(op, term, batch + own + depth))
        return op.reshape(x, (*term.sizes(batch), math.prod(term.sizes(own)), math.prod(deep)))

    product = op.add(layers.BatchMatMul(transpose_b=True), matrices(a, rows), matrices(b, columns))
    return Term(op.reshape(product, (*product.shape[:-2], *a.sizes(rows), *b.sizes(columns))), batch + rows + columns)


def _summed(op: Operation, term: Term, needed: str) -> Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    x = op.step(layers.Reduce("sum", axes), term.tensor) if axes else term.tensor
    return Term(x, "".join(label for label in term.labels if label in needed))


def _ordered(op: Operation, term: Term, labels: str) -> Tensor:
    return op.transpose(term.tensor, [term.labels.index(label) for label in labels])
