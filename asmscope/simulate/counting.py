"""The observer that counts: it charges each instruction that runs to a ledger."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asmscope.flow.cfg.loops import Loop
from asmscope.flow.structure import Flow
from asmscope.flow.values.lanes.values import NONE, Bits, Lanes
from asmscope.simulate.flops import has_known_descriptor
from asmscope.simulate.memo import Memo
from asmscope.simulate.observer import SKIPPING_REACH, Observer
from asmscope.simulate.paths import Path
from asmscope.simulate.probes import probe_of, unknown_flops
from asmscope.simulate.program import Action, Segment
from asmscope.simulate.start import Start
from asmscope.simulate.tally import Charge, Cost, Ledger, Metric, Site, Times, lane_bounds


def count_traffic(action: Action, flow: Flow) -> None:
    action.probe = probe_of(action.instruction, action.access, addresses=True)
    target = flow.function.target
    if "tcgen05.mma" in action.instruction.classes and not has_known_descriptor(target):
        action.probe = unknown_flops(f"the layout of an instruction descriptor on {target}")


def count_paths(action: Action, flow: Flow) -> None:
    """Only branches and masks are computed, which is cheap."""
    action.probe = probe_of(action.instruction, action.access, addresses=False)


class Counter(Observer):
    reach = SKIPPING_REACH

    def __init__(self, start: Start, ledger: Ledger, blocks: Bits) -> None:
        super().__init__(Memo(ledger.settle))
        self._start, self._ledger, self._blocks = start, ledger, blocks

    def enter(self, segment: Segment, present: Lanes, endless: str) -> None:
        self._count(segment.every, endless, _executions, present)
        if segment.unguarded.indices:
            self._count(segment.unguarded, endless, _active_lanes, present)

    def observe(self, action: Action, path: Path, enabled: Lanes, endless: str) -> None:
        if action.guard:
            self._count(action.site, endless, _active_lanes, enabled)
        if action.probe and enabled.possible is not NONE:
            self.probe(action, path.values, enabled, endless)

    def probe(self, action: Action, values: dict[str, Lanes], enabled: Lanes, endless: str) -> None:
        probe = action.probe
        assert probe is not None
        operands = [read(values) for read in probe.readers]
        for place in probe.places:
            operands[place] = self.memo.once(self.memo.pattern, operands[place])
        for forms in product(*map(self.memo.by_block, (enabled, *operands))):
            within, having = zip(*forms, strict=True)
            if within[0].possible is not NONE and _some(blocks := prod(having)):
                self._charge(action.site, endless, blocks, probe.evaluate, self._start, *within)

    def enter_loop(self, loop: Loop, present: Lanes, endless: str) -> None:
        self._count(loop, endless, _executions, present)

    def branch(self, action: Action, ways: Sequence[Lanes], endless: str) -> None:
        self._charge(action.site, endless, 1, _divergence, *ways)

    def _count(self, site: Site | Loop, endless: str, cost: Callable[..., Cost], of: Lanes) -> None:
        for within, blocks in self.memo.by_block(of):
            if within.possible is not NONE:
                self._charge(site, endless, blocks, cost, within)

    def _charge(
        self, site: Site | Loop, endless: str, times: Times, cost: Callable[..., Cost], *of: Any
    ) -> None:
        key = (cost, *of)
        if (found := self.memo.known.get(key)) is None:
            found = cost(*of)
            self.memo.remember(key, found, found.counts.size)
        self._add((site, found, endless), times)

    def repeat(self, effects: Sequence[Any], times: NDArray[np.int64]) -> None:
        once: defaultdict[Charge, Times] = defaultdict(int)
        for charge, each in effects:
            once[charge] = once[charge] + each
        for charge, each in once.items():
            self._add(charge, each * times)

    def _add(self, charge: Charge, times: Times) -> None:
        charges = self._ledger.charges
        charges[charge] = charges[charge] + times
        if self.effects is not None:
            self.effects.append((charge, times))


def _some(times: Times) -> bool:
    return bool(times if isinstance(times, int) else times.any())


def _executions(present: Lanes) -> Cost:
    bounds = present.true.any(axis=-1), present.possible.any(axis=-1)
    return Cost({Metric.EXECUTIONS: bounds}, present.cause)


def _active_lanes(present: Lanes) -> Cost:
    return Cost({Metric.LANES: lane_bounds(present)}, present.cause)


def _divergence(*ways: Lanes) -> Cost:
    surely = sum(way.true.any(axis=-1) for way in ways)
    possibly = sum(way.possible.any(axis=-1) for way in ways)
    cause = next((way.cause for way in ways if way.cause), "")
    return Cost(
        {Metric.DIVERGENT_BRANCHES: (np.greater(surely, 1), np.greater(possibly, 1))}, cause
    )
