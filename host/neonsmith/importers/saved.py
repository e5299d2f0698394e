"""Reads a saved network. Its layers are added one by one, so they are validated as a user's would be."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from neonsmith import layers
from neonsmith.errors import ModelError, UsageError, require
from neonsmith.graph import BoundedInfo, Layer, Tensor
from neonsmith.graph.attributes import construct
from neonsmith.graph.saving import PREFIX, VERSION, Description, SavedLayer, SavedTensor
from neonsmith.importers import limits
from neonsmith.importers.building import Builder, converting
from neonsmith.importers.ports import Ports
from neonsmith.importers.source import Source
from neonsmith.metadata import Metadata
from neonsmith.network import Network, can_be_saved
from neonsmith.spill import Spill


def read(source: Source) -> Network:
    if source.signature is not None:
        raise UsageError(f"{source.path} is a saved network, which has no signatures to choose from.")
    description, data = _unpack(memoryview(source.read()))
    limits.check_layers(len(description.layers))
    builder = Builder(description.name)
    network = builder.network
    network.metadata = construct(Metadata, description.metadata, "kind of metadata")

    tensors = _constants(description.constants, data, builder.spill)
    declared = {saved.name: saved.info.shape for saved in description.inputs}
    varying = [name for name, shape in source.shapes.items() if any(isinstance(size, range) for size in shape)]
    named = {*source.shapes, *source.values, *source.carried.values()}
    if settled := [*varying, *(name for name in description.bounds if name in named)]:
        raise UsageError(
            f"{source.path} is a saved network, in which the sizes of {settled[0]!r} are settled. "
            "Give --shape, --set and --carry to the model that it was saved from."
        )
    ports = Ports(source, builder, declared, description.outputs, network.metadata.aliases)
    for saved in description.inputs:
        if bounds := description.bounds.get(saved.name):
            info = BoundedInfo(saved.info.shape, saved.info.dtype, saved.info.quantization, bounds.least, bounds.names)
            tensors.append(_limited(network.bounded_input(saved.name, info)))
        else:
            tensors.append(ports.input(saved.name, saved.info.dtype, saved.info.quantization))
    initials = [_numbered(tensors, state.initial) for state in description.states]
    states = [network.state(s.name, x.value, x.quantization) for s, x in zip(description.states, initials, strict=True)]
    tensors += states
    for layer in description.layers:
        tensors += _add(network, layer, tensors)
    for state, saved_state in zip(states, description.states, strict=True):
        network.update(state, _numbered(tensors, saved_state.update))
    for message, number in description.failures.items():
        builder.failures[message] = _numbered(tensors, number)
    return ports.finish({name: _numbered(tensors, number) for name, number in description.outputs.items()})


def _unpack(content: memoryview) -> tuple[Description, memoryview]:
    damaged = "it is cut short or damaged. Save or copy it again"
    require(len(content) >= PREFIX.size, damaged)
    _, version, checksum, length = PREFIX.unpack_from(content)
    require(version <= VERSION, f"its format has version {version}, and this neonsmith reads up to {VERSION}. Upgrade")
    body = content[PREFIX.size :]
    require(version >= 1 and zlib.crc32(body) == checksum and length <= len(body), damaged)
    try:
        return construct(Description, json.loads(bytes(body[:length]))), body[length:]
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise ModelError(f"its description is malformed ({error})") from error


def _constants(described: tuple[SavedTensor, ...], data: memoryview, spill: Spill) -> list[Tensor]:
    for saved in described:
        limits.check_tensor(saved.name, saved.info.shape, saved.info.dtype.itemsize)
    require(sum(saved.info.nbytes for saved in described) == len(data), "its constants do not match their description")
    constants, offset = [], 0
    for saved in described:
        stored = np.frombuffer(
            data, np.uint8 if saved.info.dtype == bool else saved.info.dtype, saved.info.size, offset
        )
        array = spill.hold(stored.astype(saved.info.dtype).reshape(saved.info.shape))
        constants.append(Tensor(saved.name, saved.info, array))
        offset += saved.info.nbytes
    return constants


def _add(network: Network, saved: SavedLayer, tensors: list[Tensor]) -> list[Tensor]:
    with converting(saved.kind, saved.name):
        layer = _layer(saved.kind, saved.attributes)
        inputs = [_numbered(tensors, number) for number in saved.inputs]
        return [_limited(x) for x in network.add_all(layer, *inputs, name=saved.name, backend=saved.backend)]


def _layer(kind: str, attributes: Mapping[str, Any], depth: int = 1) -> Layer:
    known = kind in layers.__all__ and can_be_saved(getattr(layers, kind))
    require(known, f"it has a layer of the kind {kind!r}, which this neonsmith cannot load")
    if kind == "Scan":
        limits.check_nesting(depth)
        steps = [(_layer(step["kind"], {**step["attributes"]}, depth + 1), read) for step, read in attributes["steps"]]
        attributes = {**attributes, "steps": steps}
    layer: Layer = construct(getattr(layers, kind), attributes)
    limits.check_attributes(layer)
    return layer


def _numbered(tensors: list[Tensor], number: int) -> Tensor:
    require(0 <= number < len(tensors), f"it reads tensor {number} before that exists")
    return tensors[number]


def _limited(tensor: Tensor) -> Tensor:
    limits.check_tensor(tensor.name, tensor.shape, tensor.dtype.itemsize)
    return tensor
