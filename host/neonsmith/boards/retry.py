"""Repeat a step whose connection dropped. Only a step that does no harm when done twice may be given."""

import time
from collections.abc import Callable
from typing import TypeVar

from neonsmith.errors import BoardError, ConnectionLostError

PAUSES = (0.1, 1.0, 3.0)  # seconds before each new attempt
T = TypeVar("T")


def retrying(step: Callable[[], T]) -> T:
    for pause in PAUSES:
        try:
            return step()
        except ConnectionLostError:
            time.sleep(pause)
    try:
        return step()
    except ConnectionLostError as error:  # given up for good, so that the steps around this one do not start again
        raise BoardError(f"{error} Gave up after {len(PAUSES) + 1} attempts.") from error
