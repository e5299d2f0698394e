"""Imports TFLite models. Each family of operators has a module here, which registers its converters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from neonsmith.errors import ModelError, UsageError, require
from neonsmith.graph import Graph, Tensor
from neonsmith.importers.building import Builder, unique_names
from neonsmith.importers.cutting import cut
from neonsmith.importers.ports import Ports
from neonsmith.importers.source import Source
from neonsmith.importers.tflite import (  # noqa: F401
    control,
    detection,
    elementwise,
    indexing,
    loops,
    mediapipe,
    moving,
    randomness,
    recurrent,
    shapes,
    signals,
    weighted,
    windows,
)
from neonsmith.importers.tflite.constants import element_type
from neonsmith.importers.tflite.cutting import leading_to
from neonsmith.importers.tflite.file import ModelFile, Signature, Subgraph
from neonsmith.importers.tflite.metadata import read_metadata, with_attached
from neonsmith.importers.tflite.operation import Value
from neonsmith.importers.tflite.walk import Walk, name_of, reachable
from neonsmith.layers import DetectionPostProcess
from neonsmith.metadata import Metadata
from neonsmith.network import Network


def read(source: Source) -> Network:
    """Inputs and outputs have their tensors' names, or those of the signature if the user chose one."""
    builder = Builder(source.path.stem)
    file = ModelFile(source.read(), builder.spill)
    signature = _signature(file, source.signature)
    subgraph = file.subgraph(signature.subgraph)
    walk = Walk(file, builder)
    if not source.selected:  # before any complaint about shapes, which would be mended in vain
        walk.refuse_missing(subgraph.operators)
    require(subgraph.outputs, "the model has no outputs")

    def names(indices: tuple[int, ...], entries: dict[str, int], fallback: str) -> list[str]:
        chosen = {index: name for name, index in entries.items() if source.signature is not None}
        return unique_names((chosen.get(i) or file.declaration(subgraph, i).name for i in indices), fallback)

    input_names = names(subgraph.inputs, signature.inputs, "input")
    output_names = names(subgraph.outputs, signature.outputs, "output")
    outputs = dict(zip(output_names, subgraph.outputs, strict=True))
    wanted, passed = _cut(file, subgraph, outputs, source.selected)
    aliases = _aliases(signature.inputs, subgraph.inputs, input_names)

    declared = {name: file.declaration(subgraph, i) for name, i in zip(input_names, subgraph.inputs, strict=True)}
    open_shapes = {name: tensor.open_shape for name, tensor in declared.items()}
    output_aliases = _aliases(signature.outputs, subgraph.outputs, output_names)
    inner = (file.declaration(subgraph, index).name for operator in subgraph.operators for index in operator.outputs)
    ports = Ports(source, builder, open_shapes, outputs, aliases, output_aliases, inner)
    values: dict[int, Value] = {}
    for index, (name, tensor) in zip(subgraph.inputs, declared.items(), strict=True):
        try:
            values[index] = ports.input(name, element_type(tensor.type), tensor.quantization)
        except ModelError as error:
            raise ModelError(f"in the input {name!r}: {error}") from None

    wanted |= {name: outputs[name] for name in ports.carried.values()}
    operators = leading_to(file, subgraph, [*wanted.values(), *passed]) if source.selected else subgraph.operators
    walk.refuse_missing(operators)
    walk.writes = any(operator.kind == "ASSIGN_VARIABLE" for operator in reachable(file, operators, once=False))
    walk.run(subgraph, operators, values)
    walk.keep_variables()
    ports.finish({name: _output(name, walk.value(subgraph, index, values)) for name, index in wanted.items()})
    metadata = read_metadata(file, input_names, output_names) if subgraph.index == 0 else Metadata()
    metadata = with_attached(metadata, file, output_names[0], builder.network.graph)
    builder.network.metadata = replace(metadata, labels=_relabelled(builder.network.graph, metadata), aliases=aliases)
    return builder.network


def _cut(
    file: ModelFile, subgraph: Subgraph, outputs: Mapping[str, int], selected: Sequence[str]
) -> tuple[dict[str, int], list[int]]:
    """Return the tensors that are wanted, by name, and the outputs of the operators whose layers are."""
    if not selected:
        return dict(outputs), []
    made = (index for operator in reversed(subgraph.operators) for index in operator.outputs)
    tensors = {**{file.declaration(subgraph, index).name: index for index in made}, **outputs}
    names = [name_of(file, subgraph, operator) for operator in subgraph.operators]
    part = cut(selected, tensors, set(names))
    operators = (operator for operator, name in zip(subgraph.operators, names, strict=True) if name in part.operators)
    return {name: tensors[name] for name in part.results}, [i for operator in operators for i in operator.outputs]


def _aliases(entries: Mapping[str, int], indices: Sequence[int], names: Sequence[str]) -> dict[str, str]:
    """Return the input or output that each of a signature's names stands for."""
    by_index = dict(zip(indices, names, strict=True))
    return {alias: by_index[i] for alias, i in entries.items() if i in by_index and alias not in names}


def _output(name: str, value: Value) -> Tensor:
    if not isinstance(value, Tensor):
        raise ModelError(f"the output {name!r} is complex or a resource, and outputs must be plain tensors")
    return value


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
