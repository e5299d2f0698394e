"""Converts the operators that end object detectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from neonsmith import layers
from neonsmith.errors import ModelError, require
from neonsmith.graph import Tensor
from neonsmith.importers.spelling import integer
from neonsmith.importers.tflite.operation import Operation, converts

# The layer's attribute and type for each option.
OPTIONS: dict[str, tuple[str, type]] = {
    "num_classes": ("classes", int),
    "max_detections": ("max_detections", int),
    "max_classes_per_detection": ("classes_per_detection", int),
    "detections_per_class": ("detections_per_class", int),
    "nms_score_threshold": ("score_threshold", float),
    "nms_iou_threshold": ("iou_threshold", float),
    "use_regular_nms": ("regular", bool),
}
SCALES = ("y_scale", "x_scale", "h_scale", "w_scale")
OPTIONAL = ("detections_per_class", "use_regular_nms", "nms_score_threshold")


@converts("TFLite_Detection_PostProcess", note="a custom operator; unused slots hold zeros")
def detection(op: Operation, encodings: Tensor, scores: Tensor, anchors: Tensor) -> Sequence[Tensor]:
    """Its options are a map that also holds TensorFlow's own attributes, which LiteRT passes over too."""
    given = _numbers(op.operator.custom_options)
    missing = [name for name in (*OPTIONS, *SCALES) if name not in given and name not in OPTIONAL]
    require(not missing, f"it lacks the options {', '.join(missing)}")
    attributes = {attribute: kind(given[name]) for name, (attribute, kind) in OPTIONS.items() if name in given}
    layer = layers.DetectionPostProcess(scales=tuple(float(given[name]) for name in SCALES), **attributes)
    return op.add_all(layer, encodings, scores, anchors)


@converts("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppression(op: Operation, boxes: Tensor, scores: Tensor, count: Tensor, *scalars: Tensor) -> Sequence[Tensor]:
    """V4 takes no sigma, and gives no scores."""
    layer = layers.NonMaxSuppression(integer(count, "number of outputs"))
    if op.kind.endswith("V5"):
        return op.add_all(layer, boxes, scores, *scalars)
    return op.add_all(layer, boxes, scores, *scalars, np.zeros((), np.float32))[::2]


def _numbers(content: bytes) -> dict[str, Any]:
    """The flexbuffers library fails in many ways on damaged bytes, some of them assertions."""
    try:
        options = flexbuffers.GetRoot(content).AsMap
        require(len(options) <= len(content), "its options are damaged")
        values = {key.AsKey: value for key, value in zip(options.Keys, options.Values, strict=True)}
        return {name: value.Value for name, value in values.items() if value.IsNumeric or value.IsBool}
    except Exception as error:
        raise ModelError("its options are damaged") from error
