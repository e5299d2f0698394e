"""Watches the steps of a stream. The numpy reference is slow, so it follows only as far as there is reason to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from neonsmith.boards import Board, Result
from neonsmith.checking.expectation import Expectation, Verdict, evaluate, reference
from neonsmith.checking.nans import has_nan_constant
from neonsmith.checking.overflows import explain_overflow, may_have_overflowed
from neonsmith.checking.programs import NoAnswerError, Steps, first_divergence
from neonsmith.graph import Array, Graph, Tensor
from neonsmith.network import Network
from neonsmith.toolchain import Program


@dataclass(frozen=True)
class FirstSteps:
    steps: Steps
    count: int

    def __iter__(self) -> Iterator[Mapping[str, Array]]:
        return islice(self.steps, self.count)


class StreamReference:
    """Gives the reference's values at any step, provided that they are asked for in order."""

    def __init__(self, network: Network, steps: Steps) -> None:
        self._network, self._steps = network, enumerate(steps)
        self._state: dict[Tensor, Array] = {}
        self._last: dict[int, tuple[Graph, dict[Tensor, Array]]] = {}

    def at(self, number: int) -> tuple[Graph, dict[Tensor, Array]]:
        while number not in self._last:
            reached, inputs = next(self._steps)
            if reached == number:
                self._last = {reached: reference(self._network, inputs, self._state)}
            elif self._network.graph.states:
                evaluate(self._network, inputs, self._state)
        return self._last[number]


class StreamChecker:
    """Raises NoAnswerError at a NaN, at an overflow that spoils an output, and if `strict` at any wrong output."""

    def __init__(
        self, board: Board, program: Program, network: Network, steps: Steps, *, strict: bool, threads: int | None
    ) -> None:
        self.reference = StreamReference(network, steps)
        self._board, self._program, self._steps, self._strict, self._threads = board, program, steps, strict, threads
        self._has_state = bool(network.graph.states)
        self._has_nan_constant = has_nan_constant(network.graph)
        self._overflowed = False

    def judge(self, number: int, inputs: Mapping[str, Array], result: Result) -> None:
        # An infinity may lie in the state for many steps before it shows.
        self._overflowed = may_have_overflowed(self._program, result) or (self._overflowed and self._has_state)
        is_finite = all(np.isfinite(output).all() for output in result.outputs.values())
        if self._strict or self._overflowed or not is_finite or (self._has_nan_constant and number == 0):
            verdict = Expectation.from_values(*self.reference.at(number), self._program.optimized).judge(result.outputs)
            if not verdict.passed and (cause := self._cause(number, inputs, verdict)):
                raise NoAnswerError(f"Step {number:,} of the stream is wrong. {cause}")

    def _cause(self, number: int, inputs: Mapping[str, Array], verdict: Verdict) -> str | None:
        if verdict.nan:
            return verdict.nan
        earlier = FirstSteps(self._steps, number if self._has_state else 0)
        board, program, threads = self._board, self._program, self._threads
        if self._overflowed and (
            cause := explain_overflow(board, program, inputs, verdict, earlier=earlier, threads=threads)
        ):
            return cause
        if not self._strict and all(np.isfinite(difference.error) for difference in verdict.outputs.values()):
            return None
        divergence = first_divergence(board, program, inputs, earlier=earlier, threads=threads)
        return str(replace(verdict, divergence=divergence))
