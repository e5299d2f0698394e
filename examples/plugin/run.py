"""Runs a network with an operator that only the toy backend knows. Install this folder with pip first."""

import numpy as np

import neonsmith as ns
from neonsmith import layers

network = ns.Network("mish")
x = network.add(layers.Activation("linear", a=2), network.input("x", (4,)))
x = network.add(layers.StandIn("Mish", [x.info]), x)
x = network.add(layers.Activation("relu"), x)
network.output("y", network.add(layers.ElementwiseUnary("neg"), x))

with ns.connect("emulator") as board:
    optimized = ns.optimize(network, board.target, backends=["toy", "neon", "portable"])
    for subgraph in optimized.subgraphs:
        print(f"{subgraph.backend}:", *(type(node.layer).__name__ for node in subgraph.graph))
    result = board.run(ns.build(optimized), {"x": np.float32([-1, 0, 0.5, 1])})
print(result.outputs["y"].round(4))
