"""The way from the MMAs to the EXP in each loop that has one.

Causal attention has one loop for the diagonal and one for the rest, and a window shows only one.
"""

from collections.abc import Sequence

from asmscope.analysis.kernel.window import window_in
from asmscope.core.grouping import group_by
from asmscope.flow.structure import Flow
from asmscope.isa.model import Instruction

Way = tuple[list[int], int]  # the instructions that synchronise on the way, and the EXP


def ways_to_exp(flow: Flow, every_role: bool = False) -> list[Way]:
    """With several such loops, each is read in line order, within one pass."""
    window, code = window_in(flow), flow.function.instructions
    if window.flow is None or window.flow_end is None:
        return []
    end = window.flow_end.index
    exps = (i for i, each in enumerate(code) if "exp" in each.classes)
    own = (i for i in exps if every_role or flow.warps_of(i) == flow.warps_of(end))
    loops = group_by(own, flow.work_loop_of)
    ways = [_in_a_pass(code, loop.first, ends[0]) for loop, ends in loops.items() if loop]
    found = [each for each in ways if each]
    return found if len(found) > 1 else [([each.index for each in window.flow], end)]


def _in_a_pass(code: Sequence[Instruction], first: int, end: int) -> Way | None:
    """From the last MMA; in tensor memory, from the wait before the result is read."""

    def having(name: str, stop: int) -> list[int]:
        return [index for index in range(first, stop) if name in code[index].classes]

    reads = having("tcgen05.ld", end)
    starts = having("mbarrier-poll", reads[0]) if reads else having("mma", end)
    if not starts:
        return None
    return [index for index in range(starts[-1], end) if code[index].effects.sync], end
