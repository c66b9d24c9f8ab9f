"""What the machine tells of its work."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asmscope.flow.cfg.loops import Loop
from asmscope.flow.values.lanes.values import Lanes
from asmscope.simulate.memo import Memo
from asmscope.simulate.paths import Path
from asmscope.simulate.program import Action, Segment

SKIPPING_REACH = 50  # for an observer whose memory does not grow with what is skipped


class Observer:
    """Is told what the machine runs. `endless` says why that may be any number of times."""

    # With the passes that are skipped, a run may take this many times its limit of steps.
    # With 0, none is skipped.
    reach = 0

    def __init__(self, memo: Memo) -> None:
        self.memo = memo
        self.effects: list[Any] | None = None  # if a list, it takes what `repeat` may be handed

    def enter(self, segment: Segment, present: Lanes, endless: str) -> None:
        """The lanes that are `present` start a segment."""

    def observe(self, action: Action, path: Path, enabled: Lanes, endless: str) -> None:
        """Before each action that has a guard or a probe, even if no lane is enabled."""

    def enter_loop(self, loop: Loop, present: Lanes, endless: str) -> None:
        """From outside it."""

    def branch(self, action: Action, ways: Sequence[Lanes], endless: str) -> None:
        """Lanes may go more than one way."""

    def repeat(self, effects: Sequence[Any], times: NDArray[np.int64]) -> None:
        """Each block skips that many periods of a loop, each of which would have these effects."""
