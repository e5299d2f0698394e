"""Packs blocks of memory with known lifetimes into one arena."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

ALIGNMENT = 64  # a cache line


@dataclass(frozen=True)
class Span:
    """Bytes of a block that are in use from step `first` to step `last`, both included."""

    start: int
    end: int
    first: int
    last: int

    @property
    def steps(self) -> range:
        return range(self.first, self.last + 1)


Block = Sequence[Span]


def align(offset: int, alignment: int = ALIGNMENT) -> int:
    return -(-offset // alignment) * alignment


def pack(blocks: Sequence[Block]) -> list[int]:
    """Return an offset for each block, such that spans that are in use together do not overlap.

    No greedy order is best for every graph, so several are tried until one meets the lower bound.
    """
    live = _live_bytes(blocks)
    bound = max(live.values(), default=0)
    orders: list[Callable[[Block], tuple[int, ...]]] = [
        lambda block: (-_size(block),),
        lambda block: (-max(live[step] for span in block for step in span.steps), -_size(block)),
        lambda block: (-sum((span.end - span.start) * len(span.steps) for span in block),),
        lambda block: (min(span.first for span in block), -_size(block)),
    ]
    attempts = []
    for ceiling in (0, align(bound)):
        for order in orders:
            offsets = _place(blocks, sorted(range(len(blocks)), key=lambda index: order(blocks[index])), ceiling)
            height = max((offset + _size(block) for offset, block in zip(offsets, blocks, strict=True)), default=0)
            if height <= bound * 1.01:
                return offsets
            attempts.append((height, offsets))
    return min(attempts)[1]


def _size(block: Block) -> int:
    return max(span.end for span in block)


def _live_bytes(blocks: Sequence[Block]) -> dict[int, int]:
    live: defaultdict[int, int] = defaultdict(int)
    for block in blocks:
        covered: defaultdict[int, int] = defaultdict(int)
        for span in sorted(block, key=lambda span: span.start):
            for step in span.steps:
                live[step] += max(0, span.end - max(span.start, covered[step]))
                covered[step] = max(covered[step], span.end)
    return live


def _place(blocks: Sequence[Block], order: Sequence[int], ceiling: int) -> list[int]:
    """Put each block at the bottom, or else against the ceiling, or else as low as it fits.

    A chain of layers then alternates between the two ends, and leaves one gap between them, not two.
    """
    offsets = [0] * len(blocks)
    taken: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
    for index in order:
        block = blocks[index]
        # The offsets strictly between the two numbers of a pair would collide.
        barred = sorted(
            (start - span.end, end - span.start)
            for span in block
            for start, end in set().union(*(taken[step] for step in span.steps))
        )
        offset, alignment = 0, _alignment(block)
        for low, high in barred:
            if low < offset < high:
                offset = align(high, alignment)
        top = (ceiling - _size(block)) // alignment * alignment
        if 0 < offset < top and not any(low < top < high for low, high in barred):
            offset = top
        offsets[index] = offset
        for span in block:
            for step in span.steps:
                taken[step].add((offset + span.start, offset + span.end))
    return offsets


def _alignment(block: Block) -> int:
    """Whole lines would waste much of a tiny model's arena."""
    return ALIGNMENT if _size(block) >= 16 * ALIGNMENT else 16
