"""What is known of the meaning of a network's inputs and outputs. A saved network keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from neonsmith.numerics.resampling import Interpolation

Pixels = Literal["0..1", "-1..1", "0..255", "imagenet"]
Resize = Literal["stretch", "letterbox", "crop"]
Decode = Literal["classes", "yolo", "yolox", "none"]
ChannelOrder = Literal["rgb", "bgr"]


@dataclass(frozen=True)
class Normalization:
    """The model wants (value - mean) / std, before any quantisation. Each holds one number, or one a channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    """What a user, a model or a file beside it has said about its task. None is what nobody has said."""

    pixels: Pixels | None = None
    mean: tuple[float, ...] | None = None  # in place of `pixels`: a pixel becomes (pixel - mean) * scale
    scale: tuple[float, ...] | None = None
    channel_order: ChannelOrder | None = None
    resize: Resize | None = None
    crop_share: tuple[float, float] | None = None  # of the resized picture's width and height, which the input takes
    interpolation: Interpolation | None = None
    sample_rate: int | None = None
    standardize: bool | None = None  # whether a sound gets a mean of 0 and a variance of 1
    decode: Decode | None = None
    decoded_output: str | None = None  # the output that `decode` was stated for
    end_to_end: bool | None = None  # whether a YOLO gives final boxes
    extra_columns: bool | None = None  # whether a YOLO's boxes are followed by keypoints or a mask's coefficients
    threshold: float | None = None
    iou: float | None = None

    def over(self, weaker: "TaskSettings") -> "TaskSettings":
        """Return these settings, with the weaker ones where these are silent. Some only make sense together."""
        if self.pixels or self.mean or self.scale:
            weaker = replace(weaker, pixels=None, mean=None, scale=None)
        if self.resize not in (None, weaker.resize):
            weaker = replace(weaker, crop_share=None, interpolation=None)
        if self.decode:
            weaker = replace(weaker, decoded_output=None)
        return replace(weaker, **{name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Metadata:
    """What a model's file says about its inputs and outputs, by their names, and what the user has added."""

    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of an output's indices, or of its values
    normalization: Mapping[str, Normalization] = field(default_factory=dict)  # of an input's pixels or samples
    sample_rates: Mapping[str, int] = field(default_factory=dict)  # of an input that is a waveform, in hertz
    aliases: Mapping[str, str] = field(default_factory=dict)  # the input that each name of a signature stands for
    task: TaskSettings = TaskSettings()
    answers: tuple[str, ...] = ()  # the outputs that a compiled-in decoder makes of the others
    widened_bytes: int = 0  # that the constants gained when the file's 16-bit floats became float32
