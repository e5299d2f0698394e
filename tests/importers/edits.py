"""Seeded edits of a model's fields. Unlike changed bytes, nearly all of them leave a file that parses."""

from contextlib import suppress

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

WHOLE = (0, 1, 2, 3, 5, 64, 127, 255, 1000, 2**15, 2**20, 2**24, 2**31 - 1, -1, -2, -5, -(2**31))
REAL = (0.0, -1.0, 0.5, 3.0, 1e-8, 1e-30, 1e-45, 1e8, 3e38, np.inf, -np.inf, np.nan)
SMALL_BYTES = 64  # constants up to this size are shapes, axes and scales rather than weights


def edited(content, seed):
    rng = np.random.default_rng(seed)
    return (_edited_tflite if content[4:8] == b"TFL3" else _edited_onnx)(content, rng)


def _number(value, rng):
    if isinstance(value, bool):
        return not value
    if isinstance(value, float | np.floating):
        return float(rng.choice(REAL))
    return int(value) + int(rng.choice([-2, -1, 1, 2])) if rng.random() < 0.5 else int(rng.choice(WHOLE))


def _edit_list(items, rng):
    """Drop, repeat or change one item. A name becomes another of the list's."""
    index, other = rng.integers(len(items), size=2)
    match rng.integers(4):
        case 0:
            del items[index]
        case 1:
            items.append(items[index])
        case _ if isinstance(items[index], int | float):
            items[index] = _number(items[index], rng)
        case _ if isinstance(items[index], str):
            items[index] = items[other] if other != index else ""


def _edited_array(array, rng):
    flat = array.flatten()
    index = rng.integers(flat.size)
    with np.errstate(all="ignore"):
        flat[index] = np.array(_number(flat[index].item(), rng)).astype(flat.dtype)
    return flat.reshape(array.shape)


def _edited_onnx(content, rng):
    model = onnx.load_from_string(content)

    def places(message):
        for field, value in message.ListFields():
            if field.is_repeated or isinstance(value, int | float):
                yield message, field.name
            elif field.name == "raw_data" and 0 < len(value) <= SMALL_BYTES:
                yield from [(message, field.name)] * 3
            if field.message_type:
                for inner in value if field.is_repeated else [value]:
                    yield from places(inner)

    for _ in range(rng.choice([1, 1, 2, 3])):
        found = list(places(model))
        message, name = found[rng.integers(len(found))]
        value = getattr(message, name)
        with suppress(ValueError, TypeError, KeyError, OverflowError):  # it does not fit, or an earlier edit broke it
            if name == "raw_data":
                message.raw_data = _edited_array(onnx.numpy_helper.to_array(message), rng).tobytes()
            elif isinstance(value, int | float):
                setattr(message, name, _number(value, rng))
            else:
                _edit_list(value, rng)
    return model.SerializeToString()


def _edited_tflite(content, rng):
    model = schema.ModelT.InitFromPackedBuf(content, 0)

    def places(table):
        for name, value in vars(table).items():
            if isinstance(table, schema.BufferT):
                yield from [(table, name)] * 3 * (isinstance(value, np.ndarray) and 0 < value.size <= SMALL_BYTES)
            elif isinstance(value, int | float) or (isinstance(value, list | np.ndarray) and len(value)):
                yield table, name
            for inner in value if isinstance(value, list) else [value]:
                if hasattr(inner, "Pack"):
                    yield from places(inner)

    for _ in range(rng.choice([1, 1, 2, 3])):
        found = list(places(model))
        table, name = found[rng.integers(len(found))]
        value = getattr(table, name)
        if isinstance(table, schema.BufferT):
            value = _edited_array(value.view(np.uint8 if value.size % 4 else np.int32), rng).view(np.uint8)
        elif isinstance(value, int | float):
            value = _number(value, rng)
        else:
            value = value.tolist() if isinstance(value, np.ndarray) else value
            _edit_list(value, rng)
        setattr(table, name, value)
    builder = flatbuffers.Builder()
    try:
        builder.Finish(model.Pack(builder), b"TFL3")
    except TypeError:  # a field cannot hold its new number
        return _edited_tflite(content, rng)
    return bytes(builder.Output())
