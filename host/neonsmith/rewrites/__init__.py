"""Graph rewrites, and the one order in which they run."""

from collections.abc import Callable, Collection, Sequence

from neonsmith.graph import Graph
from neonsmith.rewrites import broadcasting, convolutions, fusion, options, quantization, redundancy, transposes
from neonsmith.rewrites.constants import LOWERED_LATE, fold_constants, lower, lower_to_convolution_2d
from neonsmith.rewrites.engine import Rewrite, Rule, apply
from neonsmith.rewrites.substitution import substitute

__all__ = ["Rewrite", "rewrite", "substitute"]

# A sweep follows up its own changes. It takes another only where a tensor has lost a reader further on.
_MOST_SWEEPS = 4

_MANDATORY = (lower, fold_constants)
_BEFORE_LOWERING = (
    quantization.fold_quantized_weights,
    quantization.sink_dequantize,
    quantization.cancel_quantization,
    quantization.lift_quantize,
    quantization.quantize_layer,
    convolutions.dilate_convolution,
)
_TIDYING = (
    *_MANDATORY,
    redundancy.remove_identity,
    redundancy.merge_reshapes,
    redundancy.merge_transposes,
    redundancy.cancel_conversions,
    redundancy.merge_siblings,
    broadcasting.equalize_ranks,
)
_TO_CHANNELS_LAST = (
    transposes.sink_transpose,
    transposes.sink_transpose_through_reshape,
    transposes.shuffle_channels_last,
    transposes.fold_transpose_into_weights,
)
_SIMPLIFYING = (
    transposes.merge_transposes_over_reshape,
    transposes.transpose_to_reshape,
    convolutions.grouped_to_depthwise,
    convolutions.one_channel_depthwise_to_convolution,
)
_FUSING = (
    fusion.merge_clamps,
    fusion.fuse_activation,
    fusion.fold_scale_and_shift,
    fusion.lift_over_reshape,
    fusion.fold_pad_into_convolution,
    fusion.fold_pad_into_pooling,
    redundancy.merge_reductions,
)


def rewrite(
    graph: Graph,
    *,
    simplify: bool = True,
    fuse: bool = True,
    fp16: bool = False,
    keep_float32: Collection[str] = (),
    debug: bool = False,
    log: list[Rewrite] | None = None,
) -> Graph:
    """Return a graph of primitive, channels-last layers with the same results. `log` gains what was done.

    Without `simplify` there is only what backends rely on: lowering, constant folding and the removal of dead layers.
    """
    original, done = graph, [] if log is None else log

    def run(rules: Sequence[Rule], *made_for_graph: Callable[[Graph], Rule]) -> None:
        nonlocal graph
        for _ in range(_MOST_SWEEPS):
            count = len(done)
            graph = apply(graph, [*rules, *(make(graph) for make in made_for_graph)], done)
            if len(done) == count:
                break

    if simplify:
        run(_BEFORE_LOWERING)
        run([lower, broadcasting.drop_broadcast])
        run([*_TIDYING, *_TO_CHANNELS_LAST])
        run(_TIDYING, transposes.lift_transposes)
        run([*_TIDYING, *_SIMPLIFYING, *(_FUSING if fuse else ())])
        if any(isinstance(node.layer, LOWERED_LATE) for node in graph):
            run([lower_to_convolution_2d, *_TIDYING, *_SIMPLIFYING])
    else:
        run([lower_to_convolution_2d, *_MANDATORY])
    if fp16:
        run([options.to_float16(original, keep_float32)])
        run(_TIDYING)
    if debug:
        graph = options.with_debug(graph)
    graph.verify()
    return graph
