import pytest

from tests.harness import CORES
from tests.random_networks import check_seeds


@pytest.mark.parametrize(("turn", "cpu"), list(enumerate(CORES)))
def test_random_networks_match_the_reference(turn, cpu):
    check_seeds(range(4 * turn, 4 * turn + 4), cpu)
