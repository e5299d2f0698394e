"""The input of a layer with sliding weights, and the bands of its rows that kernels work on."""

from dataclasses import dataclass, replace

from neonsmith.alignment import ceil_div, round_up
from neonsmith.cost import Cost, Traffic, Tuning, issue_cycles
from neonsmith.graph import Node
from neonsmith.graph.window import Window
from neonsmith.kernels.convolution.feed import Feed
from neonsmith.kernels.family import Lowering
from neonsmith.kernels.gemm.operands import Operands
from neonsmith.layers.convolution import Convolution2d, Sliding
from neonsmith.rendering import suffix

MOST_BAND_BYTES = 1 << 21  # of scratch for each thread. No core has more cache than this to itself


@dataclass(frozen=True)
class Image:
    """The input of a layer with sliding weights."""

    vertical: Window
    horizontal: Window
    channels: int
    operands: Operands
    unsigned: bool
    feed: Feed | None = None

    @staticmethod
    def of(node: Node, lowering: Lowering) -> "Image":
        x, weights = node.inputs[:2]
        assert isinstance(node.layer, Sliding)
        vertical, horizontal = node.layer.geometry(x, weights)
        operands, unsigned = lowering.operands(node), x.dtype.kind == "u"
        whole_rows = horizontal == Window(horizontal.size, horizontal.size, horizontal.stride)
        mixes_all_channels = isinstance(node.layer, Convolution2d) and node.layer.groups == 1
        if whole_rows and (horizontal.size == 1 or mixes_all_channels):
            # Tiles run along rows, so a single column of output is computed as a single row.
            turned = operands.weights.reshape(len(operands.weights), 1, vertical.kernel, -1)
            return Image(Window(1, 1), vertical, x.shape[2] * x.shape[3], replace(operands, weights=turned), unsigned)
        return Image(vertical, horizontal, x.shape[3], operands, unsigned)

    def __str__(self) -> str:
        """Its part in the description of a problem."""
        down, across = self.vertical, self.horizontal
        outputs, *_, depth = self.operands.weights.shape
        data = "u8" if self.unsigned else suffix(self.operands.data)
        words = [f"{data} {down.size}x{across.size}x{self.channels} by {outputs}x{down.kernel}x{across.kernel}x{depth}"]
        for name, usual in (("stride", 1), ("dilation", 1), ("before", 0), ("after", 0)):
            pair = getattr(down, name), getattr(across, name)
            words += [f"{name} {pair[0]}x{pair[1]}"] * (pair != (usual, usual))
        words += [f"from {'planes of ' * self.feed.planar}{suffix(self.feed.source.dtype)}"] if self.feed else []
        return " ".join(words)

    @property
    def row_elements(self) -> int:
        return self.horizontal.size * self.channels

    @property
    def row_bytes(self) -> int:
        """As it lies in memory."""
        return self.row_elements * (self.feed.source.dtype if self.feed else self.operands.data).itemsize

    @property
    def overlap_bytes(self) -> int:
        """The input that two neighbouring bands of output both read."""
        return max(0, self.vertical.span - self.vertical.stride) * self.row_bytes

    @property
    def is_padded(self) -> bool:
        windows = (self.vertical, self.horizontal)
        return any(w.before or w.position(w.count - 1, w.kernel - 1) >= w.size for w in windows)

    @property
    def is_staged(self) -> bool:
        return self.is_padded or bool(self.feed)

    @property
    def is_pointwise(self) -> bool:
        return all(
            w.kernel == 1 and w.count == w.size and not w.before and (w.stride == 1 or w.size == 1)
            for w in (self.vertical, self.horizontal)
        )


@dataclass(frozen=True)
class Staging:
    """A copy of the rows that a band of output reads, signed and with their padding."""

    image: Image
    width: int  # in pixels
    rows: int

    @property
    def nbytes(self) -> int:
        return round_up(self.rows * self.width * self.image.channels * self.image.operands.data.itemsize + 16)

    def cost(self, tuning: Tuning) -> Cost:
        """Return the cost of one band, whose output is the copy."""
        image, rows = self.image, min(self.rows, self.image.vertical.size)
        read = rows * image.row_bytes
        moves = {"loads": read / 16, "stores": self.nbytes / 16, "vector": read / 16 * image.unsigned}
        issue = issue_cycles(tuning, **moves, scalar=read / 16)
        issue = image.feed.cycles(rows * image.row_elements, tuning) if image.feed else issue
        issue += issue_cycles(tuning, scalar=16 * self.rows)
        return Cost(issue, (Traffic("input", read), Traffic("output", self.nbytes)))


def bands(count: int, bytes_each: int) -> list[int]:
    """Return the numbers of rows worth trying in one call, which are even shares of the image."""
    sizes = sorted({ceil_div(count, parts) for parts in (1, 2, 3, 4, 8, 16, 32, count)})
    return [size for size in sizes if size == 1 or size * bytes_each <= MOST_BAND_BYTES]
