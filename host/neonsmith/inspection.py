"""What the compiler made of a network, as JSON values."""

from dataclasses import asdict
from typing import Any

from neonsmith.codegen import describe_workloads
from neonsmith.estimating import CAVEAT, Estimate, is_modelled
from neonsmith.graph import Graph, Tensor
from neonsmith.memory import plan_memory
from neonsmith.optimizer import OptimizedNetwork

FORMAT = "neonsmith-inspection"
VERSION = 1


def describe(original: Graph, optimized: OptimizedNetwork) -> dict[str, Any]:
    plan = plan_memory(optimized.graph, optimized.workloads)
    homes = [index for index, subgraph in enumerate(optimized.subgraphs) for _ in subgraph.workloads]
    workloads = [
        asdict(workload) | {"subgraph": home}
        for workload, home in zip(describe_workloads(optimized), homes, strict=True)
    ]
    return {
        "format": FORMAT,
        "version": VERSION,
        "model": optimized.name,
        "target": optimized.target.description,
        "inputs": [_tensor(tensor.name, tensor) for tensor in original.inputs],
        "outputs": [_tensor(name, tensor) for name, tensor in original.outputs.items()],
        "layers": [
            {
                "name": node.name,
                "type": type(node.layer).__name__,
                "inputs": [tensor.name for tensor in node.inputs if not tensor.is_constant],
                "outputs": [_tensor(tensor.name, tensor) for tensor in node.outputs],
                "macs": node.macs,
            }
            for node in original
        ],
        "rewrites": [asdict(rewrite) for rewrite in optimized.rewrites],
        "subgraphs": [
            {"backend": part.backend, "layers": list(dict.fromkeys(s for node in part.graph for s in node.sources))}
            for part in optimized.subgraphs
        ],
        "messages": optimized.messages,
        "workloads": workloads,
        "macs": sum(workload["macs"] for workload in workloads),
        "weight_bytes": plan.constants.nbytes,
        "arena_bytes": plan.arena_bytes,
        "state_bytes": plan.state_bytes,
        "scratch_bytes": plan.scratch_bytes,
        "estimate": {**asdict(Estimate.of(optimized)), "note": CAVEAT} if is_modelled(optimized.target) else None,
    }


def _tensor(name: str, tensor: Tensor) -> dict[str, Any]:
    quantization = asdict(tensor.quantization) if tensor.quantization else None
    described = {"name": name, "shape": list(tensor.shape), "dtype": tensor.dtype.name, "quantization": quantization}
    return described | ({"least": list(tensor.info.least)} if tensor.info.varying else {})
