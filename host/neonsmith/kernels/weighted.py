"""Decides how each weighted layer runs, and with which of its neighbours, and makes the workload."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neonsmith.alignment import LINE_BYTES, ceil_div
from neonsmith.cost import Cost, Traffic
from neonsmith.graph import Node, Tensor
from neonsmith.kernels.convolution.direct import Direct
from neonsmith.kernels.convolution.feed import Feed
from neonsmith.kernels.convolution.image import Image
from neonsmith.kernels.convolution.pooled import Pooled, pooling_after
from neonsmith.kernels.depthwise.separable import Apart, Fused, Separable, heads, tails
from neonsmith.kernels.depthwise.steps import tile_statements
from neonsmith.kernels.depthwise.tile import Depthwise
from neonsmith.kernels.elementwise.vectors import HEADERS
from neonsmith.kernels.family import Family, Gaps, Lowering, Strided, cheapest_first
from neonsmith.kernels.gemm.epilogue import Epilogue
from neonsmith.kernels.gemm.operands import largest_sums
from neonsmith.kernels.gemm.product import Gemm
from neonsmith.kernels.gemm.tied import packed_matrix
from neonsmith.kernels.gemm.tiling import InputLayout
from neonsmith.kernels.varying.needs import Need
from neonsmith.kernels.varying.products import Runs
from neonsmith.kernels.varying.rows import only_needed
from neonsmith.kernels.winograd import Winograd
from neonsmith.layers import Convolution2d, DepthwiseConvolution2d, FullyConnected
from neonsmith.rendering import suffix
from neonsmith.target import Target
from neonsmith.workload import Workload, packed_weights

MOST_DEPTHWISE_TAPS = 128  # a depthwise tile spells out every tap; larger kernels run as grouped convolutions
EVEN_SHARES = 16  # with this many pieces of work, a few threads get nearly equal shares


@dataclass(frozen=True)
class Pointwise:
    """A candidate for a convolution that is one product over all its pixels."""

    gemm: Gemm
    cycles: float  # for one image

    @property
    def key(self) -> str:
        return f"pointwise {self.gemm.key}"


class Ends(NamedTuple):
    """The gaps between the pixels of a workload's tensors, in elements."""

    input: int
    output: int
    residual: int


def refusal(node: Node, target: Target) -> str | None:
    x = node.inputs[0]
    if not all(tensor.is_constant for tensor in node.inputs[1:]):
        return "its weights or its bias are not constants"
    if node.inputs[1].dtype == np.int16:
        return "its weights have 16 bits"
    if x.dtype == np.int16 and largest_sums(node).max() >= 2**31:
        return "its sums could pass 32 bits"
    if x.dtype == np.float16 and not ("fp16" in target.features and target.architecture == "aarch64"):
        return f"{target.cpu} has no half-precision arithmetic"
    return None


def lower(node: Node, lowering: Lowering) -> Workload | list[Workload]:
    if _is_depthwise(node):
        return _separable(node.inputs[0], None, node, lowering)
    epilogue = Epilogue.after(node, lowering, may_add=True, may_scale=True)
    x = node.inputs[0]
    if runs := Runs.of(node, Need.of(epilogue.output, lowering), lowering):
        return runs.lower(epilogue, lowering)
    if isinstance(node.layer, FullyConnected):
        sizes = f"{x.info.size // x.shape[-1]}x{x.shape[-1]}x{node.output.shape[-1]}"
        problem = f"fully_connected {suffix(x.dtype)} {sizes} {epilogue}"
        return _pointwise(node, lowering.select(problem, _flat(node, epilogue, lowering)), lowering)
    return _convolution(node, Image.of(node, lowering), epilogue, lowering)


def lower_fed(first: Node, lowering: Lowering) -> Workload | None:
    """Lower a conversion or a transpose together with the convolution that it feeds, if there is one."""
    found = Feed.starting_at(first, lowering)
    if not found or refusal(found[1], lowering.target):
        return None
    (feed, node), image = found, Image.of(found[1], lowering)
    if image.is_pointwise or image.channels != node.inputs[0].shape[3] or node.output.dtype == np.int32:
        return None
    return _convolution(node, replace(image, feed=feed), Epilogue.after(node, lowering, may_add=True), lowering)


def _convolution(node: Node, image: Image, epilogue: Epilogue, lowering: Lowering) -> Workload:
    target, x = lowering.target, node.inputs[0]
    problem = f"convolution {image} {epilogue}{_batch(node)}"
    rankings: list[Iterator[Pointwise | Direct | Winograd | Fused | Pooled]]
    if image.is_pointwise and image.channels == x.shape[3]:
        rankings = [_each_image(node, epilogue, lowering)]
    elif image.feed:
        rankings = [Direct.candidates(image, epilogue, target)]
    else:
        rankings = [Direct.candidates(image, epilogue, target), Winograd.candidates(image, epilogue, target)]
    follower = _next_product(epilogue.output, lowering)
    if follower and _is_depthwise(follower) and not epilogue.residual and epilogue.output.dtype == x.dtype:
        problem += f", before depthwise {(next_image := Image.of(follower, lowering))}"
        rankings.append(heads(image, epilogue, next_image, target))
    if pooling := pooling_after(image, epilogue, lowering):
        problem += f", before pooling to {pooling.output.shape[1]}x{pooling.output.shape[2]}"
        rankings.append(Pooled.candidates(image, epilogue, pooling, target))
    plan = lowering.select(problem, cheapest_first(*rankings))
    if isinstance(plan, Pooled):
        return _pooled(x, plan, lowering)
    if isinstance(plan, Fused):
        assert follower
        return _separable(x, plan.stage, follower, lowering)
    return _pointwise(node, plan.gemm, lowering) if isinstance(plan, Pointwise) else _by_rows(node, plan, lowering)


def _batch(node: Node) -> str:
    images = node.output.shape[0]
    return f", batch {images}" * (images > 1)


def _is_depthwise(node: Node) -> bool:
    """Tell whether the depthwise kernel serves a layer. With a multiplier it is a convolution with many groups."""
    x, weights = node.inputs[:2]
    small = weights.info.size <= MOST_DEPTHWISE_TAPS * x.shape[-1]
    narrows = node.output.dtype == x.dtype
    return isinstance(node.layer, DepthwiseConvolution2d) and weights.shape[3] == x.shape[3] and small and narrows


def _next_product(tensor: Tensor, lowering: Lowering) -> Node | None:
    follower = lowering.follower(tensor)
    if not follower or not isinstance(follower.layer, Convolution2d | DepthwiseConvolution2d):
        return None
    # A single column may be computed as a row, which leaves no rows to pass on.
    has_rows = min(tensor.shape[2], follower.output.shape[2]) > 1
    return follower if has_rows and not refusal(follower, lowering.target) else None


def _each_image(node: Node, epilogue: Epilogue, lowering: Lowering) -> Iterator[Pointwise]:
    return (Pointwise(gemm, gemm.cycles / node.output.shape[0]) for gemm in _flat(node, epilogue, lowering))


def _flat(node: Node, epilogue: Epilogue, lowering: Lowering) -> Iterator[Gemm]:
    """Rank the plans for a layer whose pixels all follow on evenly, through every row and image."""
    x, operands, target = node.inputs[0], lowering.operands(node), lowering.target
    depth, pixels = operands.weights.shape[3], x.info.size // x.shape[-1]
    layout = InputLayout(step=x.shape[-1], depth=depth, groups=x.shape[-1] // depth, group_step=depth)
    sizes: dict[str, Any] = {"pixels": pixels, "fewest_pixels": pixels, "flips": x.dtype.kind == "u"}
    return Gemm.candidates(operands.weights, operands.bias, operands.data, layout, epilogue, target, **sizes)


def _splits_panels(gemm: Gemm, pieces: int) -> bool:
    """Threads share out the larger of the data and the weights, if it comes in enough pieces."""
    if min(pieces, gemm.panel_count) < EVEN_SHARES:
        return gemm.panel_count > pieces
    return len(gemm.weights) > pieces * gemm.tiling.rows


def _pointwise(node: Node, gemm: Gemm, lowering: Lowering) -> Workload:
    tiles = gemm.problem.pixels // gemm.tiling.rows
    by_panels = _splits_panels(gemm, tiles)
    return _workload(
        lowering,
        node.inputs[0],
        [gemm.epilogue],
        [gemm.blob(lowering.sketch)],
        replace(gemm.once, shared="input" if by_panels else "weights"),
        kernel=f"gemm_{gemm.label}",
        source=partial(lowering.source, "gemm/pointwise.c.j2", gemm=gemm, tiles=tiles, by_panels=by_panels),
        scratch=lambda gaps: gemm.scratch_bytes,
        input_may_have_gaps=True,
        matrix=packed_matrix(node, gemm),
        rows=gemm.panel_count if by_panels else tiles,
        overread_bytes=gemm.overread_bytes,
    )


def _by_rows(node: Node, stage: Direct | Winograd, lowering: Lowering) -> Workload:
    each_image = ceil_div(stage.image.vertical.count, stage.rows_at_once)
    pieces = node.output.shape[0] * each_image
    by_panels = stage.splits_by_panels if isinstance(stage, Winograd) else _splits_panels(stage.gemm, pieces)
    need = Need.of(stage.epilogue.output, lowering)
    by_panels = by_panels and not need.extents
    description = {"stage": stage, "each_image": each_image, "by_panels": by_panels}
    x = node.inputs[0]
    gaps_in_row = stage.image.horizontal.size * x.dtype.itemsize if isinstance(stage, Winograd) else 0
    whole = _workload(
        lowering,
        x,
        [stage.epilogue],
        [stage.blob if isinstance(stage, Winograd) else stage.gemm.blob(lowering.sketch)],
        replace(stage.cost.repeated(node.output.shape[0]), shared="input" if by_panels else "weights"),
        kernel=stage.label,
        source=partial(lowering.source, "convolution/by_rows.c.j2", **description),
        scratch=lambda gaps: stage.scratch_bytes + gaps.input * gaps_in_row,
        input_may_have_gaps=_reads_by_pixels(stage, x),
        feed=stage.image.feed,
        recipes={stage.blob: stage.recipe} if isinstance(stage, Winograd) else {},
        rows=stage.gemm.panel_count if by_panels else pieces,
        overread_bytes=stage.overread_bytes,
    )
    return only_needed(whole, need, _bands(need.tensor, each_image, stage.rows_at_once))


def _pooled(x: Tensor, pooled: Pooled, lowering: Lowering) -> Workload:
    stage, down, y = pooled.stage, pooled.windows[0], pooled.node.output
    return _workload(
        lowering,
        x,
        [stage.epilogue],
        [stage.gemm.blob(lowering.sketch)],
        pooled.cost.repeated(x.shape[0]),
        kernel=f"{stage.label}_then_max_pool",
        source=partial(lowering.source, "convolution/pooled.c.j2", pooled=pooled, suffix=suffix(y.dtype)),
        scratch=lambda gaps: pooled.scratch_bytes,
        input_may_have_gaps=_reads_by_pixels(stage, x),
        feed=stage.image.feed,
        pooling=pooled.node,
        rows=math.prod(y.shape[:2]),
        repeated_macs=(down.kernel - down.stride) * stage.gemm.weights.size * stage.image.horizontal.count,
        overread_bytes=stage.overread_bytes,
    )


def _bands(output: Tensor, each_image: int, rows: int) -> list[tuple[int, int]]:
    """Return the steps through the output of a kernel whose pieces are bands of rows."""
    return [(output.shape[0], math.prod(output.shape[1:])), (each_image, rows * math.prod(output.shape[2:]))]


def _reads_by_pixels(stage: Direct | Winograd, x: Tensor) -> bool:
    """An unpadded convolution reads several pixels as one run, and so does one whose rows count as pixels."""
    return stage.image.channels == x.shape[3] and (
        isinstance(stage, Winograd) or stage.image.is_pointwise or stage.image.is_padded
    )


def _plan_separable(head: Direct | None, node: Node, lowering: Lowering) -> Separable:
    target, image, epilogue = lowering.target, Image.of(node, lowering), Epilogue.after(node, lowering, may_add=False)
    flips = image.unsigned and not head  # a head stores signed values
    problem = f"depthwise {image} {epilogue}{_batch(node)}" + ", after a fused convolution" * bool(head)
    depthwise = lowering.select(problem, Depthwise.candidates(image, epilogue, flips, target))
    block = Separable(head, depthwise, None)
    follower = _next_product(epilogue.output, lowering)
    if not follower or _is_depthwise(follower) or not (image := Image.of(follower, lowering)).is_pointwise:
        return block
    epilogue = Epilogue.after(follower, lowering, may_add=True)
    apart: list[Apart | Fused] = [Apart(next(_each_image(follower, epilogue, lowering)).cycles)]
    problem = f"convolution {image} {epilogue}{_batch(node)}, after depthwise rows in {depthwise.height}s"
    plan = lowering.select(problem, cheapest_first(apart, tails(block, image, epilogue, target)))
    return block.with_tail(plan.stage) if isinstance(plan, Fused) else block


def _shared_channels(block: Separable, pieces: int) -> int:
    """Return the channels in a piece of work, a cache line of them, if threads share those better than the rows."""
    depthwise = block.depthwise
    channels = LINE_BYTES // depthwise.epilogue.stored.itemsize
    lines, rest = divmod(depthwise.channels, channels)
    return 0 if block.head or block.tail or rest or pieces >= min(lines, EVEN_SHARES) else channels


def _separable(x: Tensor, head: Direct | None, node: Node, lowering: Lowering) -> Workload:
    block = _plan_separable(head, node, lowering)
    each_image = ceil_div(block.depthwise.vertical.count, block.depthwise.height)
    before, after = (stage.gemm.blob(lowering.sketch) if stage else None for stage in (head, block.tail))
    blobs = [before, packed_weights(block.depthwise.blob), after]
    need, pieces = Need.of(block.epilogues[-1].output, lowering), x.shape[0] * each_image
    shared = 0 if need.extents else _shared_channels(block, pieces)
    description = {
        "block": block,
        "tile_statements": tile_statements,
        "each_image": each_image,
        "shared_channels": shared,
    }
    whole = _workload(
        lowering,
        x,
        block.epilogues,
        list(filter(None, blobs)),
        block.cost.repeated(x.shape[0]),
        kernel=block.label,
        source=partial(lowering.source, "depthwise/separable.c.j2", **description),
        scratch=lambda gaps: block.scratch(gaps.input, gaps.output)["end"],
        input_may_have_gaps=not head or _reads_by_pixels(head, x),
        feed=head.image.feed if head else None,
        rows=block.depthwise.channels // shared if shared else pieces,
        repeated_macs=block.repeated_macs,
        overread_bytes=(head or block.depthwise).overread_bytes,
    )
    return only_needed(whole, need, _bands(need.tensor, each_image, block.depthwise.height))


def _workload(
    lowering: Lowering,
    x: Tensor,
    epilogues: Sequence[Epilogue],
    blobs: Sequence[Tensor],
    cost: Cost,
    *,
    kernel: str,
    source: Callable[..., str],
    scratch: Callable[[Ends], int],
    input_may_have_gaps: bool,
    feed: Feed | None = None,
    pooling: Node | None = None,
    **fields: Any,
) -> Workload:
    last, kernel = epilogues[-1], f"{suffix(x.dtype)}_{kernel}"
    nodes = (*(feed.nodes if feed else ()), *(n for e in epilogues for n in e.nodes), *filter(None, [pooling]))
    x, y = feed.source if feed else x, nodes[-1].output
    headers = ("winograd.h" if "winograd" in kernel else "products.h", *(h for e in epilogues for h in e.headers))
    others = [*filter(None, [last.residual]), *(operand.tensor for operand in last.operands)]
    cost += Cost(0, tuple(Traffic("input", other.info.nbytes) for other in others))
    unwritten = Workload(
        kernel=kernel,
        nodes=nodes,
        inputs=(x, *others, *blobs),
        outputs=(y,),
        headers=(*headers, *(HEADERS if feed else ())),
        cost=cost,
        **fields,
    )

    whole_operands = (operand.tensor for operand in last.operands if operand.by_pixel and operand.by_channel)
    added = [*filter(None, [last.residual]), *whole_operands]

    def make(gaps: Gaps) -> Workload:
        ends = Ends(gaps.get(x, 0), gaps.get(y, 0), gaps.get(added[0], 0) if added else 0)
        text = source(input=x, output=y, residual=last.residual, gaps=ends)
        return replace(unwritten, source=text, scratch_bytes=scratch(ends))

    workload = make({})
    reached = {x, y, *(added if len(added) == 1 else ())} - (set() if input_may_have_gaps and not feed else {x})
    lowering.strided[workload] = Strided(reached, make)
    return workload


FAMILY = Family((Convolution2d, DepthwiseConvolution2d, FullyConnected), lower, refusal)
