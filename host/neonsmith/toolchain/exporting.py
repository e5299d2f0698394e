"""Makes the files through which an application uses a model, from C or Python."""

import inspect
import json
import pprint
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neonsmith.codegen import Interface, Sources
from neonsmith.errors import ModelError
from neonsmith.graph import TensorInfo
from neonsmith.network import saved_bytes
from neonsmith.optimizer import OptimizedNetwork
from neonsmith.provenance import Provenance
from neonsmith.rendering import render
from neonsmith.tasks.task import task_of
from neonsmith.toolchain import binding
from neonsmith.toolchain.cache import cached
from neonsmith.toolchain.compiler import Compiler
from neonsmith.toolchain.contents import CALLER, NETWORK, Build, File
from neonsmith.toolchain.linking import link_caller, link_program, link_shared, link_static

if TYPE_CHECKING:
    from neonsmith.toolchain.program import Program


def describe(sources: Sources) -> binding.Description:
    model = sources.interface
    return binding.Description(model.symbol, sources.declarations, _ports(model.inputs), _ports(model.outputs))


def application_build(sources: Sources, compiler: Compiler, description: Mapping[str, Any]) -> Build:
    """Return all that an application may use: the libraries, their header, module and sources, and the runner."""
    symbol = sources.interface.symbol
    texts = source_files(sources)
    module = render(
        "model/module.py.j2",
        binding=inspect.getsource(binding),
        symbol=symbol,
        fields={name: pprint.pformat(value, sort_dicts=False) for name, value in describe(sources)._asdict().items()},
    )
    c_files = [name for name in texts if name.endswith(".c")]
    cmake = render("model/CMakeLists.txt.j2", symbol=symbol, files=c_files, flags=compiler.flags_by_compiler)
    contents: dict[str, bytes | Path] = {
        f"{symbol}.h": sources.library[f"{symbol}.h"].encode(),
        f"lib{symbol}.so": link_shared(sources, compiler),
        f"lib{symbol}.a": link_static(sources, compiler),
        f"{symbol}.py": module.encode(),
        f"src/{sources.weights_name}": cached("model.weights", [sources.weights.digest], sources.weights.write),
        "CMakeLists.txt": cmake.encode(),
        "run": link_program(sources, compiler),
        CALLER: link_caller(compiler),
    }
    files = texts | {name: File.of(content) for name, content in contents.items()}
    return Build({**description, "program_sha256": files["run"].sha256}, files)


def folder_build(program: "Program", provenance: Provenance) -> Build:
    """Return that with the network, against which `deploy` and suites test a folder."""
    description = description_of(program.optimized, program.interface, provenance)
    build = application_build(program.sources, program.compiler, description)
    try:
        network = saved_bytes(program.optimized.network)
    except ModelError:  # a plug-in's layers cannot be saved, and such a folder is only for linking
        return build
    return Build(build.description, {**build.files, NETWORK: File.of(network)})


def source_files(sources: Sources) -> dict[str, File]:
    """Return the C in src/. The model's own header lies beside the libraries."""
    header = f"{sources.interface.symbol}.h"
    return {f"src/{name}": File.of(text.encode()) for name, text in sources.library.items() if name != header}


def description_of(optimized: OptimizedNetwork, interface: Interface, provenance: Provenance) -> dict[str, Any]:
    """Return what is known of a build before it is compiled."""
    network = optimized.network
    description = {
        "model": network.name,
        "program": optimized.name,
        "symbol": interface.symbol,
        **optimized.target.description,
        "options": optimized.options.chosen,
        "plans": dict(optimized.plans),
        "inputs": _listed(interface.inputs),
        "outputs": _listed(interface.outputs),
        "task": task_of(network).to_json(),
        "weight_bytes": interface.weight_bytes,
        "model_sha256": network.sha256,
        **asdict(provenance),
    }
    return dict(json.loads(json.dumps(description)))  # with lists, as when read


def _listed(infos: Mapping[str, TensorInfo]) -> list[dict[str, Any]]:
    """A tensor of fixed sizes has the keys that it has always had, so that deployments see no new interface."""
    return [
        {"name": name, **{key: x for key, x in port._asdict().items() if port.least or key not in ("least", "names")}}
        for name, port in _ports(infos).items()
    ]


def _ports(infos: Mapping[str, TensorInfo]) -> dict[str, binding.Port]:
    def port(info: TensorInfo) -> binding.Port:
        scaling = (info.quantization.scales, info.quantization.zero_points) if info.quantization else ((), ())
        return binding.Port(info.shape, info.dtype.name, *scaling, *((info.least, info.names) if info.varying else ()))

    return {name: port(info) for name, info in infos.items()}
