import pytest

from tests.backends.mixed_networks import check_seeds
from tests.harness import CORES


@pytest.mark.parametrize(("turn", "cpu"), list(enumerate(CORES)))
def test_mixed_networks_match_the_reference(turn, cpu):
    check_seeds(range(4 * turn, 4 * turn + 4), cpu)
