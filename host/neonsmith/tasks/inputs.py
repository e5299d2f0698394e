"""Finds each of a model's inputs in the files that a user gives."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from neonsmith.errors import UsageError, about
from neonsmith.graph import Array, Tensor, TensorInfo
from neonsmith.layers.frame_formats import Frame
from neonsmith.network import Network
from neonsmith.tasks.archives import load_arrays
from neonsmith.tasks.preparation import FrameInput, Placement
from neonsmith.tasks.task import Task, task_of
from neonsmith.tasks.text import is_text, read_numbers
from neonsmith.tasks.values import conform, shape_holding

PICTURE_SUFFIXES = {
    ".avif",
    ".bmp",
    ".gif",
    ".heic",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pgm",
    ".png",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
SOUND_SUFFIXES = {".flac", ".mp3", ".ogg", ".wav"}
_TEXTS = {".csv", ".tsv", ".txt"}
_ARRAYS = {".npy", ".npz"}
_SAMPLE_BYTES = 4096  # enough to tell text by

Loader = Callable[[Path], Array | dict[str, Array]]  # of numpy's files


@dataclass(frozen=True)
class Input:
    values: Array
    path: Path
    assumed: str  # how the file became these values, if that was more than reading it
    placement: Placement | None = None  # if the file is a picture
    is_stored: bool = False  # whether the file holds this input's own bytes or quantised integers, and not real values
    frame: Frame | None = None  # if the file holds a raw frame
    in_frame: Placement | None = None  # if it is a picture that was made into one


@dataclass(frozen=True)
class Source:
    name: str | None  # of the input that it is for
    path: Path
    array: Array | None = None  # if the file is numpy's


def read_inputs(network: Network, given: Sequence[str], task: Task | None = None) -> dict[str, Input]:
    """Read files as `assign_files` shares them out. By default they are prepared as the network's own task says."""
    task, chosen = task or task_of(network), assign_files(network, given)
    return {tensor.name: read_input(chosen[tensor.name], tensor, task) for tensor in network.graph.inputs}


def first_picture(inputs: Mapping[str, Input]) -> Input | None:
    """Return the input whose picture a detector's boxes lie in."""
    return next((found for found in inputs.values() if found.placement), None)


def assign_files(network: Network, given: Sequence[str], load: Loader = load_arrays) -> dict[str, Source]:
    """Find each input's file, given as FILE or NAME=FILE. Those without a name fill the remaining inputs in order."""
    tensors = network.graph.inputs
    names = {tensor.name: tensor.name for tensor in tensors}
    sources = [source for text in given for source in _sources(text, {**network.metadata.aliases, **names}, load)]
    has = "The model's inputs are: " + (", ".join(f"{tensor.name!r} {tensor.info}" for tensor in tensors) or "none")
    chosen: dict[str, Source] = {}
    for source in sorted(sources, key=lambda source: source.name is None):
        name = source.name if source.name is not None else next((name for name in names if name not in chosen), None)
        if name is None:
            raise UsageError(f"There is no input left for {source.path}. {has}.")
        if name not in names:
            raise UsageError(f"{source.path} is given for {name!r}, which is not an input. {has}.")
        if name in chosen:
            raise UsageError(f"The input {name!r} is given twice, by {chosen[name].path} and by {source.path}.")
        chosen[name] = source
    if missing := [name for name in names if name not in chosen]:
        raise UsageError(f"Nothing is given for the input {missing[0]!r}. Add -i NAME=FILE, --set or --carry. {has}.")
    return chosen


def random_inputs(tensors: Sequence[Tensor], seed: int = 0) -> dict[str, Array]:
    """Return the random values of a seed. Plain wide integers are often indices, so they are 0 or 1."""
    generator = np.random.default_rng(seed)

    def draw(tensor: Tensor) -> Array:
        if tensor.dtype.kind == "f":
            return generator.uniform(-1, 1, tensor.shape)
        if tensor.dtype.kind == "b" or tensor.dtype.itemsize > 2:
            return generator.integers(0, 2, tensor.shape)
        return generator.integers(np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max + 1, tensor.shape)

    return made_up(tensors, draw)


def made_up(tensors: Sequence[Tensor], draw: Callable[[Tensor], Array], share: float = 1) -> dict[str, Array]:
    """Draw each input. Sizes that vary lie this share of the way to their bounds.

    An attention mask marks every token. It is no longer than they are, as in the first call of a decoder.
    So does an input such as `input_lengths`, which says how much of the first input that varies is meant.
    """

    def sizes(x: Tensor) -> list[int]:
        return [low + math.ceil(share * (high - low)) for low, high in zip(x.info.least, x.shape, strict=True)]

    masks = [x for x in tensors if x.info.varying == (x.rank - 1,) and x.name.endswith("attention_mask")]
    tokens = [sizes(x)[-1] for x in tensors if x.info.varying and x.dtype.kind == "i"]
    sequence = next((x for x in tensors if x.info.varying), None)

    def drawn(x: Tensor) -> Array:
        if sequence and _is_length(x):
            return np.full(sizes(x), sizes(sequence)[sequence.info.varying[-1]])
        if x in masks:
            return np.ones((*x.shape[:-1], max(min([*tokens, x.shape[-1]]), x.info.least[-1])))
        return draw(x)[tuple(map(slice, sizes(x)))] if x.info.varying else draw(x)

    return {x.name: np.asarray(drawn(x), x.dtype) for x in tensors}


def _is_length(x: Tensor) -> bool:
    last_word = x.name.lower().rpartition("_")[2]
    is_plain_integer = x.dtype.name in ("int32", "int64") and not x.quantization
    return is_plain_integer and x.rank == 1 and last_word in ("len", "lens", "length", "lengths")


def _sources(text: str, names: Mapping[str, str], load: Loader) -> Iterator[Source]:
    """Yield what one argument gives. `names` has the input that each of its accepted names stands for."""
    name = max((name for name in names if text.startswith(f"{name}=")), key=len, default=None)
    if name is None and "=" in text and not Path(text).exists():
        name = text.partition("=")[0]
    file = text if name is None else text[len(name) + 1 :]
    path = Path(os.path.expanduser(file))  # noqa: PTH111 (pathlib's raises if ~name is no account's)
    meant = None if name is None else names.get(name, name)
    if path.suffix.lower() not in _ARRAYS:
        yield Source(meant, path)
        return
    with about(f"Cannot read {path}"):
        loaded = load(path)
    if not isinstance(loaded, dict):
        yield Source(meant, path, loaded)
    elif name is None:
        for index, (key, array) in enumerate(loaded.items()):
            nameless = key == f"arr_{index}" and key not in names  # as numpy.savez calls those given by position
            yield Source(None if nameless else names.get(key, key), path, array)
    elif name in loaded or len(loaded) == 1:
        yield Source(meant, path, loaded[name] if name in loaded else next(iter(loaded.values())))
    else:
        raise UsageError(f"{path} has no array named {name!r}, only {', '.join(map(repr, loaded))}.")


def read_input(source: Source, tensor: Tensor, task: Task) -> Input:
    path, suffix = source.path, source.path.suffix.lower()
    with about(f"Cannot use {path} for the input {tensor.name!r}"):
        if task.frame and task.frame.name == tensor.name:
            return _read_frame(source, tensor, task.frame)
        if source.array is not None:
            return _of_numbers(source.array, path, tensor)
        if suffix in PICTURE_SUFFIXES:
            return _read_picture(path, tensor, task)
        if suffix in SOUND_SUFFIXES:
            values, assumed = _read_sound(path, tensor, task)
            return Input(values, path, assumed)
        if suffix in _TEXTS:
            return _of_numbers(read_numbers(path, tensor.info), path, tensor)
        return _read_other(path, tensor)


def _of_numbers(numbers: Array, path: Path, tensor: Tensor) -> Input:
    values, assumed = conform(numbers, tensor)
    return Input(values, path, assumed, is_stored=bool(tensor.quantization) and numbers.dtype.kind != "f")


def holds_text(path: Path, info: TensorInfo) -> bool:
    """Tell whether `read_input` would take a plain file for numbers in text."""
    with path.open("rb") as file:
        return path.suffix.lower() in _TEXTS or is_text(file.read(max(info.nbytes + 1, _SAMPLE_BYTES)))


def _read_picture(path: Path, tensor: Tensor, task: Task) -> Input:
    from neonsmith.tasks.pictures import read_picture

    if tensor.name not in task.pictures:
        raise UsageError(f"it is a picture, but the input is {tensor.info}, which has no height, width and channels.")
    values, placement, assumed = read_picture(path, tensor.info, task.pictures[tensor.name])
    return Input(values, path, assumed, placement)


def _read_frame(source: Source, tensor: Tensor, wanted: FrameInput) -> Input:
    from neonsmith.tasks.frames import picture_as_frame, read_raw_frame

    path, frame = source.path, wanted.frame
    if path.suffix.lower() in PICTURE_SUFFIXES:
        values, in_frame, assumed = picture_as_frame(path, wanted)
        return Input(values, path, assumed, in_frame.through(wanted.placement), in_frame=in_frame)
    values = read_raw_frame(path, frame) if source.array is None else conform(source.array, tensor)[0]
    return Input(values, path, f"a raw frame of {frame.in_words}", wanted.placement, is_stored=True, frame=frame)


def _read_sound(path: Path, tensor: Tensor, task: Task) -> tuple[Array, str]:
    from neonsmith.tasks.sounds import read_sound

    if tensor.name not in task.sounds:
        raise UsageError(
            f"it is a sound, but the input, {tensor.info}, is not a waveform. Give its features as a .npy file."
        )
    return read_sound(path, tensor.info, task.sounds[tensor.name])


def _read_other(path: Path, tensor: Tensor) -> Input:
    """A suffix such as .dat is used both for raw bytes and for numbers in text, so the content decides."""
    with path.open("rb") as file:
        raw = file.read(max(tensor.info.nbytes + 1, _SAMPLE_BYTES))
    if is_text(raw) and path.is_file():
        with about("it holds text, and not raw bytes"):
            found = _of_numbers(read_numbers(path, tensor.info), path, tensor)
        return replace(found, assumed=", ".join(filter(None, ["numbers in text", found.assumed])))
    shape = shape_holding(len(raw) // tensor.dtype.itemsize, tensor.info)
    if shape is None or len(raw) % tensor.dtype.itemsize:
        most = "up to " * bool(tensor.info.varying)
        raise UsageError(
            f"it has {path.stat().st_size:,} bytes, but {tensor.info} needs {most}{tensor.info.nbytes:,}. "
            "A file is read as raw bytes unless its suffix is .npy, .npz, .txt, or that of a picture or a sound."
        )
    return Input(np.frombuffer(raw, tensor.dtype).reshape(shape), path, "", is_stored=True)
