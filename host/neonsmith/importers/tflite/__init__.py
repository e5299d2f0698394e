"""Imports TFLite models. Each family of operators has a module here, which registers its converters."""

from dataclasses import replace

from neonsmith.errors import ModelError, UsageError, require
from neonsmith.graph import Graph, Tensor
from neonsmith.importers.building import Builder, refuse_missing, unique_names
from neonsmith.importers.source import Source, input_shapes
from neonsmith.importers.tflite import (  # noqa: F401
    control,
    detection,
    elementwise,
    indexing,
    loops,
    mediapipe,
    moving,
    recurrent,
    shapes,
    signals,
    weighted,
    windows,
)
from neonsmith.importers.tflite.constants import element_type
from neonsmith.importers.tflite.file import ModelFile, Signature
from neonsmith.importers.tflite.metadata import read_metadata
from neonsmith.importers.tflite.operation import CONVERTERS
from neonsmith.importers.tflite.walk import Walk, reachable
from neonsmith.layers import DetectionPostProcess
from neonsmith.network import Metadata, Network


def read(source: Source) -> Network:
    """Inputs and outputs have their tensors' names, or those of the signature if the user chose one."""
    file, builder = ModelFile(source.content), Builder(source.path.stem)
    signature = _signature(file, source.signature)
    subgraph = file.subgraph(signature.subgraph)
    refuse_missing((operator.kind for operator in reachable(file, subgraph.index, once=True)), CONVERTERS)
    require(subgraph.outputs, "the model has no outputs")

    def names(indices: tuple[int, ...], entries: dict[str, int], fallback: str) -> list[str]:
        chosen = {index: name for name, index in entries.items() if source.signature is not None}
        return unique_names((chosen.get(i) or file.declaration(subgraph, i).name for i in indices), fallback)

    input_names = names(subgraph.inputs, signature.inputs, "input")
    output_names = names(subgraph.outputs, signature.outputs, "output")
    by_index = dict(zip(subgraph.inputs, input_names, strict=True))
    aliases = {
        alias: by_index[i] for alias, i in signature.inputs.items() if i in by_index and alias not in input_names
    }

    declared = {name: file.declaration(subgraph, i) for name, i in zip(input_names, subgraph.inputs, strict=True)}
    fixed = input_shapes(
        {name: tensor.open_shape for name, tensor in declared.items()},
        {aliases.get(name, name): shape for name, shape in source.shapes.items()},
    )
    inputs = []
    for name, tensor in declared.items():
        try:
            inputs.append(builder.input(name, fixed[name], element_type(tensor.type), tensor.quantization))
        except ModelError as error:
            raise ModelError(f"in the input {name!r}: {error}") from None

    walk = Walk(file, builder)
    walk.writes = any(operator.kind == "ASSIGN_VARIABLE" for operator in reachable(file, subgraph.index, once=False))
    for name, value in zip(output_names, walk.call(subgraph.index, inputs), strict=True):
        if not isinstance(value, Tensor):
            raise ModelError(f"the output {name!r} is complex or a resource, and outputs must be plain tensors")
        builder.network.output(name, value)
    walk.keep_variables()
    metadata = read_metadata(file, input_names, output_names) if subgraph.index == 0 else Metadata()
    builder.network.metadata = replace(metadata, labels=_relabelled(builder.network.graph, metadata), aliases=aliases)
    return builder.network


def _relabelled(graph: Graph, metadata: Metadata) -> dict[str, tuple[str, ...]]:
    """TensorFlow 2 reorders a detector's outputs, and metadata that was written for the old order is common."""
    names, labels = {tensor: name for name, tensor in graph.outputs.items()}, dict(metadata.labels)
    for node in graph:
        if isinstance(node.layer, DetectionPostProcess) and node.outputs[1] in names:
            stated = [names[x] for x in node.outputs if x in names and names[x] in labels]
            if len(stated) == 1:
                labels[names[node.outputs[1]]] = labels.pop(stated[0])
    return labels


def _signature(file: ModelFile, key: str | None) -> Signature:
    """Without a choice, the first subgraph runs, as in LiteRT."""
    signatures = file.signatures()
    if key is None:
        return next((found for found in signatures.values() if found.subgraph == 0), Signature(0, {}, {}))
    if key not in signatures:
        raise UsageError(f"The model has no signature {key!r}. It has {', '.join(map(repr, signatures)) or 'none'}.")
    return signatures[key]
