"""Drops the channels that training has left dead: those whose filter is zero, and those that the next layer ignores.

Weight decay does that to many channels of a network with batch normalisation, and structured pruning does so by design.
"""

from dataclasses import replace

import numpy as np

from neonsmith.alignment import round_up
from neonsmith.graph import Array, Graph, Node, Quantization, Tensor
from neonsmith.layers import Activation, Convolution2d, DepthwiseConvolution2d, FullyConnected
from neonsmith.layers.weighted import centred
from neonsmith.rewrites.engine import Rewrite
from neonsmith.spill import Spill

WHOLE_CHANNELS = 8  # kernels take so many at once, so to drop fewer gains nothing
# Decay leaves floats near zero, and not at it. Such a weight is below both of these.
NEGLIGIBLE, NEGLIGIBLE_SHARE = 2.0**-80, 2.0**-64  # the second is of its layer's largest


def drop_dead_channels(graph: Graph, log: list[Rewrite]) -> Graph:
    """Narrow the tensors from one product to the next. What a constant channel adds goes into the second's bias."""
    current, spill = {node: node for node in graph}, Spill()
    for reader in filter(_mixes_channels, graph):
        path = _path_to(reader, graph)
        if path and (narrowed := _narrowed([current[node] for node in path])):
            for old, new in zip(path, narrowed, strict=True):
                for tensor in set(new.inputs) - set(old.inputs):
                    tensor.move_to(spill)
                current[old] = new
            log.append(Rewrite("drop_dead_channels", tuple(name for node in path for name in node.sources)))
    return replace(graph, nodes=tuple(current.values()))


def _mixes_channels(node: Node) -> bool:
    layer = node.layer
    is_plain = isinstance(layer, Convolution2d) and layer.groups == 1 and layer.layout == "NHWC"
    return (is_plain or isinstance(layer, FullyConnected)) and _has_constant_operands(node)


def _keeps_channels_apart(node: Node) -> bool:
    layer = node.layer
    is_depthwise = isinstance(layer, DepthwiseConvolution2d) and layer.layout == "NHWC"
    same_count = node.inputs[0].shape[-1:] == node.output.shape[-1:]
    return (is_depthwise or isinstance(layer, Activation)) and same_count and _has_constant_operands(node)


def _has_constant_operands(node: Node) -> bool:
    return all(x.is_constant for x in node.inputs[1:]) and all(x.info.size for x in node.inputs)


def _path_to(reader: Node, graph: Graph) -> list[Node] | None:
    """Return the nodes from the product before to this one, if nothing else needs the tensors between."""
    path = [reader]
    while (node := graph.producer(path[0].inputs[0])) and graph.sole_user(node.output) is path[0]:
        path.insert(0, node)
        if _mixes_channels(node):
            return path
        if not _keeps_channels_apart(node) or (node.output.quantization and node.output.quantization.axis is not None):
            break
    return None


def _narrowed(path: list[Node]) -> list[Node] | None:
    *writers, reader = path
    silent, ignored = _all_zero(path[0].inputs[1], 0), _all_zero(reader.inputs[1], -1)
    if _kept(silent | ignored).all():
        return None
    constant, values = _constant_channels(writers, reader, silent & ~ignored)
    kept = _kept(constant | ignored)
    if kept.all():
        return None
    x, weights, *bias = reader.inputs
    nodes = _with_channels(writers, path[0].inputs[0], kept)
    inputs = [nodes[-1].output, _part(weights, weights.rank - 1, kept), *bias]
    if (folded := constant & ~kept & (values != 0)).any():
        added = (
            (centred(_part(weights, weights.rank - 1, folded)) * values[folded]).reshape(weights.shape[0], -1).sum(1)
        )
        total = added + (bias[0].value if bias else 0)
        dtype = bias[0].dtype if bias else np.dtype(x.dtype if x.dtype.kind == "f" else np.int32)
        largest = np.finfo(dtype.name).max if dtype.kind == "f" else np.iinfo(dtype.name).max
        if not np.abs(total).max() <= largest:
            return None
        inputs[2:] = [Tensor.constant(total.astype(dtype), name="bias")]
    return [*nodes, replace(reader, inputs=tuple(inputs))]


def _all_zero(weights: Tensor, axis: int) -> Array:
    """Tell, for each index along an axis, whether all its weights are zero or negligible."""
    # The furthest weight from a zero point is the least or the greatest of those that share it, and those take no copy.
    zero_points = weights.quantization.broadcast(weights.rank)[1] if weights.quantization else np.zeros(())
    within = tuple(other for other in range(weights.rank) if other != axis % weights.rank)
    with_one_zero = tuple(other for other in within if not zero_points.ndim or zero_points.shape[other] == 1)
    ends = (weights.value.min(with_one_zero, keepdims=True), weights.value.max(with_one_zero, keepdims=True))
    largest = np.maximum(*(np.abs(end.astype(np.float64) - zero_points).max(within) for end in ends))
    return np.asarray(largest <= min(NEGLIGIBLE, NEGLIGIBLE_SHARE * float(largest.max())))


def _kept(dead: Array) -> Array:
    """Keep the live channels, and enough of the first dead ones to fill the kernels' registers."""
    live = int((~dead).sum())
    return np.asarray(~dead | (np.cumsum(dead) <= round_up(max(1, live), WHOLE_CHANNELS) - live))


def _constant_channels(writers: list[Node], reader: Node, silent: Array) -> tuple[Array, Array]:
    """Tell which silent channels are the same at all the reader's taps, padding too. Give their centred values."""
    constant, values = silent.copy(), np.zeros(len(silent))
    if not silent.any():
        return constant, values
    given = writers[0].inputs[0]
    x = Tensor.constant(np.full(given.shape, given.zero_point, given.dtype), given.quantization)
    for node in _with_channels(writers, x, silent):
        (x,) = node.layer.fold([x, *node.inputs[1:]])
    pixels = centred(x).reshape(-1, x.shape[-1])
    windows = reader.layer.geometry(*reader.inputs[:2]) if isinstance(reader.layer, Convolution2d) else ()
    is_padded = any(window.before or window.after for window in windows)
    values[silent] = 0 if is_padded else pixels[0]
    constant[silent] = (pixels == values[silent]).all(0)
    return constant, values


def _with_channels(writers: list[Node], x: Tensor, chosen: Array) -> list[Node]:
    """Return the nodes as they make only some channels. The new tensors are not the file's, so they lose its names."""
    nodes = []
    for node in writers:
        axis = 3 if isinstance(node.layer, DepthwiseConvolution2d) else 0
        inputs = (x, *(_part(operand, min(axis, operand.rank - 1), chosen) for operand in node.inputs[1:]))
        x = Tensor(f"{node.output.name}/live", node.output.info.with_shape((*node.output.shape[:-1], chosen.sum())))
        nodes.append(replace(node, inputs=inputs, outputs=(x,)))
    return nodes


def _part(constant: Tensor, axis: int, chosen: Array) -> Tensor:
    quantization = constant.quantization
    if quantization and quantization.axis == axis:
        scales, zero_points = (np.array(values)[chosen] for values in (quantization.scales, quantization.zero_points))
        quantization = Quantization(scales, zero_points, axis)
    return Tensor.constant(np.compress(chosen, constant.value, axis), quantization, constant.name)
