import numpy as np
import pytest

from neonsmith.errors import ModelError
from neonsmith.graph import Quantization, Tensor
from tests.importers.tflite.comparing import Operands, assert_same, fed, imported, run
from tests.tflite_builder import one_operator, run_litert

USUAL = {"max_detections": 6, "max_classes_per_detection": 1, "nms_score_threshold": 0.3, "nms_iou_threshold": 0.2}
USUAL |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0, "_output_quantized": True}


def detector(*operands, **options):
    return one_operator("TFLite_Detection_PostProcess", operands, dtype="float32", outputs=4, **{**USUAL, **options})


def compare(model, inputs, width=1):
    """LiteRT leaves the slots after the last detection unwritten."""
    (*ours, count), (*theirs, expected) = run(imported(model), inputs), run_litert(model.to_bytes(), inputs)
    used = int(count[0]) * width
    assert_same([count, *(x[:, :used] for x in ours)], [expected, *(x[:, :used] for x in theirs)])
    assert not any(x[:, used:].any() for x in ours)
    return ours[1][0, :used].tolist()


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize(
    "options",
    [
        {"num_classes": 3},
        {"num_classes": 4, "nms_score_threshold": 0.97, "max_detections": 30},
        {"num_classes": 3, "max_classes_per_detection": 2},
        {"num_classes": 3, "use_regular_nms": True, "detections_per_class": 2, "max_detections": 9},
        {"num_classes": 4, "use_regular_nms": True, "max_detections": 20},
    ],
)
def test_detections_are_literts(dtype, options):
    make = Operands()
    encodings, scores, anchors = make.f(1, 60, 6), make.f(1, 60, 4, low=0, high=1), make.f(60, 4, low=0.2, high=0.8)
    if dtype == "uint8":
        encodings = make.q(dtype, 1, 60, 6)
        scores, anchors = (Tensor.constant((x * 255).astype(dtype), Quantization(1 / 255)) for x in (scores, anchors))
    model, inputs = detector(fed(encodings), fed(scores), anchors, **options)
    assert len(compare(model, inputs, options.get("max_classes_per_detection", 1))) > 1


@pytest.mark.parametrize(("regular", "classes"), [(False, [1]), (True, [0, 1])])
def test_two_equal_boxes_of_different_classes(regular, classes):
    operands = fed(np.zeros((1, 2, 4), "f")), fed(np.float32([[[0, 0.5], [0.5, 0]]])), np.ones((2, 4), "f")
    assert compare(*detector(*operands, num_classes=2, use_regular_nms=regular)) == classes


@pytest.mark.parametrize(("options", "message"), [({}, "lacks the options num_classes"), ({"raw": b"\x07"}, "damaged")])
def test_bad_options_are_named(options, message):
    model, _ = detector(fed(np.zeros((1, 2, 4), "f")), fed(np.zeros((1, 2, 2), "f")), np.ones((2, 4), "f"), **options)
    with pytest.raises(ModelError, match=message):
        imported(model)
