"""Converts the operators that ONNX Runtime's optimiser makes of several float ones."""

from neonsmith import layers
from neonsmith.errors import require
from neonsmith.graph import Tensor
from neonsmith.importers.onnx.elementwise import ACTIVATIONS
from neonsmith.importers.onnx.operation import Operation, converts
from neonsmith.importers.onnx.weighted import convolution, gemm, matmul


@converts("com.microsoft.FusedConv")
def fused_convolution(
    op: Operation, x: Tensor, weights: Tensor, bias: Tensor | None = None, addend: Tensor | None = None
) -> Tensor:
    result = op.plus(convolution(op, x, weights, bias), addend)
    kind, parameters = op.choice("activation", ("", "Clip", *ACTIVATIONS)), op.numbers("activation_params", ())
    if kind == "Clip":
        require(len(parameters) == 2, "its attribute activation_params must hold two bounds")
        return op.step(layers.Activation("bounded_relu", parameters[1], parameters[0]), result)
    return op.step(layers.Activation(ACTIVATIONS[kind][0], *parameters), result) if kind else result


@converts("com.microsoft.FusedGemm")
def fused_gemm(op: Operation, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    function, defaults = ACTIVATIONS[op.choice("activation", ACTIVATIONS)]
    require("activation" in op.attributes, "it lacks the attribute activation")
    parameters = (op.number(f"activation_{name}", default) for name, default in defaults.items())
    return op.step(layers.Activation(function, *parameters), gemm(op, a, b, c))


@converts("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(op: Operation, a: Tensor, b: Tensor) -> Tensor:
    def turned(x: Tensor, side: str) -> Tensor:
        x = op.move_axis(x, 0, -2) if op.flag(f"transBatch{side}") else x
        return op.move_axis(x, -1, -2) if op.flag(f"trans{side}") and x.rank > 1 else x

    return op.times(matmul(op, turned(a, "A"), turned(b, "B")), op.number("alpha", 1))


@converts("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def biased_gelu(op: Operation, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return op.add(layers.Activation("gelu" if op.kind == "BiasGelu" else "gelu_tanh"), op.plus(x, bias))


@converts("com.microsoft.QuickGelu")
def quick_gelu(op: Operation, x: Tensor) -> Tensor:
    return op.binary("multiply", x, op.add(layers.Activation("sigmoid"), op.times(x, op.number("alpha", 1.702))))


@converts("com.microsoft.SkipLayerNormalization", note="without the outputs mean and inv_std_var")
def skip_layer_norm(
    op: Operation, x: Tensor, skip: Tensor, gamma: Tensor, beta: Tensor | None = None, bias: Tensor | None = None
) -> list[Tensor | None]:
    total = op.plus(op.plus(x, bias), skip)
    layer = layers.LayerNormalization(-1, op.number("epsilon", 1e-12), rms="Simplified" in op.kind)
    return [op.add(layer, total, *filter(None, (gamma, beta))), None, None, total]


@converts("com.microsoft.SkipSimplifiedLayerNormalization", note="without the outputs mean and inv_std_var")
def skip_rms_norm(
    op: Operation, x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None
) -> list[Tensor | None]:
    return skip_layer_norm(op, x, skip, gamma, None, bias)
