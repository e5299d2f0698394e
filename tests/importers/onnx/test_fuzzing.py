from neonsmith.optimizer import optimize
from tests.importers.fuzzing import outcomes
from tests.importers.onnx.models import one_operator
from tests.importers.onnx.operator_cases import CASES


def test_mutations_of_a_real_model(shared_models):
    found = outcomes(shared_models / "squeezenet_qoperator.onnx", range(25))
    assert {outcome for _, outcome, _ in found} == {"result", "refusal"}


def test_mutations_of_every_operator(tmp_path):
    found, path = set(), tmp_path / "model.onnx"
    for index, (kind, operands, options) in enumerate({case[0]: case for case in CASES}.values()):
        path.write_bytes(one_operator(kind, operands, **options)[0].SerializeToString())
        seeds = range(20 * index, 20 * index + 20)
        found |= {outcome for _, outcome, _ in outcomes(path, seeds, lambda network: optimize(network, "cortex-a53"))}
    assert found == {"result", "refusal"}
