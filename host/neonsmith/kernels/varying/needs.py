"""The part of a tensor that an inference needs, as C."""

from dataclasses import dataclass
from functools import reduce

from neonsmith.graph import Tensor
from neonsmith.kernels.family import Lowering
from neonsmith.sizes.extents import Extents, Term, counts_in

HEADERS = ("counts.h",)


@dataclass(frozen=True)
class Need:
    """A kernel takes its `counts` after all its other inputs."""

    tensor: Tensor
    extents: Extents

    @staticmethod
    def of(tensor: Tensor, lowering: Lowering) -> "Need":
        return Need(tensor, lowering.extents.get(tensor, {}))

    @property
    def in_whole_pixels(self) -> "Need":
        """The same, but with all of the last axis."""
        return Need(self.tensor, {axis: extent for axis, extent in self.extents.items() if axis < self.tensor.rank - 1})

    @property
    def counts(self) -> list[Tensor]:
        return counts_in(self.extents)

    @property
    def parameters(self) -> str:
        return "".join(f"MAYBE_UNUSED const int64_t *need{index}, " for index in range(len(self.counts)))

    @property
    def sizes(self) -> list[str]:
        return [self.size(axis) for axis in range(self.tensor.rank)]

    def size(self, axis: int) -> str:
        room = self.tensor.shape[axis]

        def spelt(term: Term) -> str:
            count = f"need{self.counts.index(term.count)}"
            if term == Term(term.count):
                return f"in_use({count}, {room})"
            return f"mapped_count({count}, {term.times}, {term.plus}, {term.divisor}, {room})"

        return reduce("larger_size({}, {})".format, [*map(spelt, self.extents.get(axis, ()))] or [str(room)])
