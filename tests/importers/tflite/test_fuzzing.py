import pytest

from tests.importers.fuzzing import outcomes
from tests.importers.tflite.operator_cases import CASES
from tests.tflite_builder import one_operator


@pytest.mark.parametrize("name", ["micro_speech_int8", "mnist_lstm_int8", "ds_cnn_kws_int16x8"])
def test_mutations_of_real_models(shared_models, name):
    seeds = range(100)
    assert {outcome for _, outcome, _ in outcomes(shared_models / f"{name}.tflite", seeds)} == {"result", "refusal"}


def test_mutations_of_every_operator(tmp_path):
    found, path = set(), tmp_path / "model.tflite"
    for index, (operator, operands, options) in enumerate({case[0]: case for case in CASES}.values()):
        path.write_bytes(one_operator(operator, operands, **options)[0].to_bytes())
        found |= {outcome for _, outcome, _ in outcomes(path, range(10 * index, 10 * index + 10))}
    assert found == {"result", "refusal"}
