"""What a user may say about how pictures and sounds become tensors."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preparation:
    """A pixel from 0 to 255 becomes (pixel - mean) * scale. Each has one value, one a channel, or none to assume."""

    mean: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    bgr: bool = False
    sample_rate: int | None = None  # the model's, in hertz
