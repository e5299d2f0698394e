"""Prints what a run gave, as a person would want to read it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from neonsmith import layers
from neonsmith.backends.partition import Fallback
from neonsmith.boards import Board, Result
from neonsmith.cli.console import counted, say, table
from neonsmith.data.classes import class_count, top_classes
from neonsmith.data.inputs import Input
from neonsmith.data.labels import Labels, fit_labels, parse_lines, read_labels
from neonsmith.data.values import to_real
from neonsmith.errors import UsageError
from neonsmith.graph import Array, Graph, Tensor
from neonsmith.network import Network
from neonsmith.profile import Profile

_FIRST_VALUES = 8
_SLOWEST_WORKLOADS = 15


class Presentation:
    """How each output will be shown. It is settled before the run, so that a wrong file of labels costs no wait."""

    def __init__(self, network: Network, inputs: Mapping[str, Input], label_file: Path | None, top: int) -> None:
        self._graph, self._top = network.graph, top
        self._labels = _labels(network, label_file)
        self._of_picture = any(given.is_picture for given in inputs.values())

    def show(self, outputs: Mapping[str, Array]) -> None:
        for name, tensor in self._graph.outputs.items():
            stored = outputs[name]
            heading = f"Output {name}: {tensor.info}" + (f", {tensor.quantization}" if tensor.quantization else "")
            if class_count(tensor.info) and (name in self._labels or self._of_picture or _is_odds(self._graph, tensor)):
                say(heading)
                best = top_classes(stored, tensor.info, self._labels.get(name, {}), self._top)
                rows = [(number, f"{score:.4f}", label) for number, label, score in best]
                table(("class", "score", "label" if name in self._labels else ""), rows, right=("class", "score"))
            else:
                say(f"{heading}\n  {_summary(to_real(stored, tensor.info))}")


def show_profile(profile: Profile, fallbacks: Sequence[Fallback]) -> None:
    """Print the slowest workloads, and then what each reason for falling back costs."""
    total = sum(workload.time_us for workload in profile.workloads) or 1
    ranked = sorted(profile.workloads, key=lambda workload: -workload.time_us)
    rows = [
        (f"{w.time_us / total:.1%}", f"{w.time_us:,.1f}", f"{w.macs:,}", w.backend, w.kernel, w.name)
        for w in ranked[:_SLOWEST_WORKLOADS]
    ]
    if rest := ranked[_SLOWEST_WORKLOADS:]:
        time, macs = sum(workload.time_us for workload in rest), sum(workload.macs for workload in rest)
        rows.append((f"{time / total:.1%}", f"{time:,.1f}", f"{macs:,}", "", "", f"{len(rest)} more"))
    time_heading = "emulated us" if profile.board["emulated"] else "us"
    say()
    table(("share", time_heading, "MACs", "backend", "kernel", "workload"), rows, right=("share", time_heading, "MACs"))

    fallen: dict[str, set[str]] = {}
    for fallback in fallbacks:
        reason = f"{type(fallback.node.layer).__name__} is not on {fallback.refused_by}: {fallback.reason}"
        fallen.setdefault(reason, set()).update(fallback.node.sources)
    costs = {
        reason: sum(w.time_us for w in ranked if not names.isdisjoint(w.layers)) for reason, names in fallen.items()
    }
    if costs:
        say()
        reasons = sorted(costs, key=lambda reason: -costs[reason])
        causes = [(f"{costs[reason] / total:.1%}", len(fallen[reason]), reason) for reason in reasons]
        table(("share", "layers", "fallback"), causes, right=("share", "layers"))
    say()


def show_latency(result: Result, board: Board, threads: int) -> None:
    count = len(result.latencies_us)
    how = f"the median of {count:,} inferences" if count > 1 else "one cold inference"
    where = f"{board.name} ({board.target.cpu}, {counted(threads, 'thread')})"
    caveat = " This is emulated time, and says nothing of a board's." if board.emulated else ""
    say(f"Latency: {result.latency_us.median / 1000:,.3f} ms on {where}, {how}.{caveat}")


def _labels(network: Network, label_file: Path | None) -> dict[str, Labels]:
    """Return labels for the outputs that they fit: those of the user's file, or else the model's own."""
    counts = {name: count for name, tensor in network.graph.outputs.items() if (count := class_count(tensor.info))}
    if label_file:
        offered = dict.fromkeys(counts, read_labels(label_file))
    else:
        offered = {name: parse_lines(lines) for name, lines in network.metadata.labels.items() if name in counts}
    fitted = {name: fit for name, labels in offered.items() if labels and (fit := fit_labels(labels, counts[name]))}
    if label_file and not fitted:
        if not counts:
            raise UsageError("No output of this model is one score for each class. Leave --labels out.")
        has = " or ".join(f"{count:,}" for count in dict.fromkeys(counts.values()))
        raise UsageError(
            f"{label_file} has {counted(len(next(iter(offered.values()))), 'label')}, but the model has {has} classes. "
            "Give one label a line for each class, with no heading."
        )
    return fitted


def _is_odds(graph: Graph, tensor: Tensor) -> bool:
    """Tell whether a softmax made a tensor, perhaps before a change of shape or type."""
    node = graph.producer(tensor)
    while node and isinstance(node.layer, layers.Reshape | layers.Quantize | layers.Dequantize):
        node = graph.producer(node.inputs[0])
    return node is not None and isinstance(node.layer, layers.Softmax | layers.LogSoftmax)


def _summary(values: Array) -> str:
    def spelt(value: np.generic) -> str:
        return f"{value:.6g}" if values.dtype.kind == "f" else str(value)

    first = " ".join(map(spelt, values.flat[:_FIRST_VALUES])) or "empty"
    if values.size <= _FIRST_VALUES:
        return first
    return f"{first} ... (from {spelt(values.min())} to {spelt(values.max())})"
