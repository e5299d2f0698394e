"""Imports ONNX models. Each family of operators has a module here, which registers its converters."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import onnx
from google.protobuf.message import DecodeError

from neonsmith import layers
from neonsmith.errors import ModelError, UsageError, require
from neonsmith.graph import Tensor
from neonsmith.importers import limits
from neonsmith.importers.building import Builder, unique_names
from neonsmith.importers.cutting import NAME_LENGTH, cut
from neonsmith.importers.genai import with_caches
from neonsmith.importers.onnx import (  # noqa: F401
    blockwise,
    control,
    decoders,
    detection,
    dynamic,
    einsum,
    elementwise,
    fused,
    indexing,
    moving,
    norms,
    pooling,
    qoperators,
    quantization,
    randomness,
    recurrent,
    reductions,
    resizing,
    sampling,
    shapes,
    signals,
    transformers,
    weighted,
    withdrawn,
)
from neonsmith.importers.onnx.constants import Constants, boundary_type, computed_type
from neonsmith.importers.onnx.metadata import read_metadata
from neonsmith.importers.onnx.nodes import name_of, subgraphs, text
from neonsmith.importers.onnx.operation import Value
from neonsmith.importers.onnx.walk import Walk
from neonsmith.importers.ports import Ports
from neonsmith.importers.shapes import Declared, Shapes, expanded
from neonsmith.importers.source import Source
from neonsmith.network import Network

UNNAMED_SIZES = ("", "?", "None", "-1")  # what exporters call sizes that need not equal each other


def read(source: Source) -> Network:
    if source.signature is not None:
        raise UsageError(f"{source.path} is an ONNX model, which has no signatures to choose from.")
    try:
        model = onnx.ModelProto.FromString(source.read())
    except DecodeError:
        raise ModelError("it begins as an ONNX model, but is cut short or damaged. Export or copy it again") from None
    require(model.graph.output, "the model has no outputs")
    limits.check_layers(len(model.graph.node))
    builder = Builder(source.path.stem, folds_weights=True)
    walk = Walk(model, builder, Constants(source.path, source.external_data, builder.spill))
    graph = model.graph
    outputs = dict(zip(unique_names((text(value.name) for value in graph.output), "output"), graph.output, strict=True))
    wanted, passed = _cut(graph, outputs, source.selected)
    walk.refuse_missing(graph, [*(value.name for value in wanted.values()), *passed], walk.top)

    # Older models list their weights among the inputs too.
    weights = {x.name for x in graph.initializer} | {x.values.name for x in graph.sparse_initializer}
    declared = {text(value.name): value for value in graph.input if value.name not in weights}
    source = with_caches(source, list(declared))
    given = {name: value.shape for name, value in source.values.items()} | expanded(source.shapes, declared)
    open_shapes = {name: _open_shape(value, given) for name, value in declared.items()}
    ports = Ports(source, builder, open_shapes, outputs, inner=_tensor_names(graph))
    inputs = {}
    for name, value in declared.items():
        code = value.type.tensor_type.elem_type
        x = ports.input(name, boundary_type(code, f"the input {name!r}"))
        inputs[value.name] = _converted(builder, name, x, computed_type(code).name)

    wanted |= {name: outputs[name] for name in ports.carried.values()}
    results = walk.run_to(graph, inputs, walk.top, [value.name for value in wanted.values()], passed)
    ports.finish({name: _output(walk, name, wanted[name], x) for name, x in zip(wanted, results, strict=True)})
    metadata = read_metadata(model, builder.network.graph)
    builder.network.metadata = replace(metadata, widened_bytes=walk.constants.widened_bytes)
    return builder.network


def _cut(
    graph: onnx.GraphProto, outputs: Mapping[str, onnx.ValueInfoProto], selected: Sequence[str]
) -> tuple[dict[str, onnx.ValueInfoProto], list[str]]:
    """Return the tensors that are wanted, by name, and the outputs of the nodes whose layers are."""
    if not selected:
        return dict(outputs), []
    inner = (name for node in graph.node for name in node.output if name and isinstance(name, str))
    tensors = {**{name: onnx.ValueInfoProto(name=name) for name in inner}, **outputs}
    operators = [name_of(node)[-NAME_LENGTH:] for node in graph.node]
    part = cut(selected, tensors, set(operators))
    nodes = (node for node, name in zip(graph.node, operators, strict=True) if name in part.operators)
    return {name: tensors[name] for name in part.results}, [name for node in nodes for name in node.output]


def _tensor_names(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield from map(text, node.output)
        for inner in subgraphs(node):
            yield from _tensor_names(inner)


def _output(walk: Walk, name: str, declared: onnx.ValueInfoProto, result: Value) -> Tensor:
    code = declared.type.tensor_type.elem_type
    if not isinstance(result, Tensor):
        raise ModelError(f"the output {name!r} is a sequence, and outputs must be tensors")
    dtype = boundary_type(code, f"the output {name!r}") if code else result.dtype
    require(result not in walk.constants.recoded, f"the output {name!r} has a type that only inner tensors may have")
    fits = not code or computed_type(code) == result.dtype
    require(fits, f"the output {name!r} is declared {dtype}, but its operator gives {result.dtype}")
    return _converted(walk.builder, name, result, dtype.name)


def _open_shape(value: onnx.ValueInfoProto, given: Shapes) -> Declared:
    name, tensor = text(value.name), value.type.tensor_type
    require(value.type.HasField("tensor_type"), f"the input {name!r} is not a tensor, and inputs must be tensors")
    if tensor.HasField("shape"):
        return [_open_size(dimension) for dimension in tensor.shape.dim]
    if name not in given:
        flag = shlex.quote(f"{name}=1x3x224x224")
        raise UsageError(f"The model does not say what shape its input {name!r} has. Give it, as in --shape {flag}.")
    return [None] * len(given[name])


def _open_size(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return dimension.dim_value
    return None if dimension.dim_param in UNNAMED_SIZES else text(dimension.dim_param)


def _converted(builder: Builder, name: str, x: Tensor, dtype: str) -> Tensor:
    """Return plain values of a type: ONNX's tensors carry no scales."""
    if x.dtype == dtype and not x.quantization:
        return x
    layer = layers.Reinterpret() if x.quantization else layers.Cast(dtype)
    return builder.add_all(f"{name}/{type(layer).__name__}", layer, x)[0]
