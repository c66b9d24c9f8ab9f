"""A window query: its start and end instructions, and what all its taint analyses share."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from asmscope.flow.cfg.graph import closure
from asmscope.flow.structure import Flow
from asmscope.flow.window.aliasing import Memory, spaces_written

# The tainted locations: a register, or the memory that an instruction wrote. Each maps to the rank,
# among the taint's seeds, of the latest seed that it comes from.
Holders = dict[str | int, int]

# The one location that is tainted when a query follows control flow, not data.
CONTROL = ""


_MANY = 300
_MOST_EFFORT = 5_000_000


class TooLargeError(Exception):
    """Too many values would have to be followed through too much code."""


class Query:
    def __init__(self, flow: Flow, starts: set[int], ends: set[int], by_data: bool) -> None:
        self.flow, self.starts, self.ends, self.by_data = flow, starts, ends, by_data
        self.instructions = flow.function.instructions
        self.memory, self.ranks = Memory(flow), flow.block_ranks
        self._effort = 0

    def position(self, index: int) -> tuple[int, int]:
        return self.ranks[self.flow.graph.block_numbers[index]], index

    @cached_property
    def useful(self) -> set[str]:
        """The registers and memory spaces in the ends' backward slice, ignoring control flow."""
        feeds: dict[str, list[int]] = defaultdict(list)
        for index, instruction in enumerate(self.instructions):
            if index not in self.starts:
                for name in (*instruction.writes, *spaces_written(instruction)):
                    feeds[name].append(index)

        def inputs(indices: Iterable[int]) -> set[str]:
            code = (self.instructions[index] for index in indices)
            return {name for each in code for name in (*each.reads, *each.effects.reads)}

        return closure(inputs(self.ends), lambda name: inputs(feeds[name]))

    @cached_property
    def _last_needed(self) -> dict[str | int, int]:
        """Where each single-assignment register's live range ends, as the rank of a block."""
        graph = self.flow.graph
        ends = {loop: max(map(self.ranks.__getitem__, loop.blocks)) for loop in self.flow.loops}
        homes: dict[str, int] = {}
        last: dict[str | int, int] = {}
        lasting: set[str] = set()
        for block, rank in self.ranks.items():
            for instruction in graph.instructions(block):
                lasting.update(key for key in instruction.reads if key not in homes)
                for key in homes.keys() & instruction.reads:
                    loop, until = self.flow.loop_of(graph.blocks[block].start), rank
                    while loop and homes[key] not in loop.blocks:
                        until, loop = ends[loop], loop.parent
                    last[key] = max(last[key], until)
                for key in instruction.writes:
                    if key in homes:
                        lasting.add(key)
                    homes[key], last[key] = block, rank
        return {key: rank for key, rank in last.items() if key not in lasting}

    def spend(self, effort: int) -> None:
        """Raises TooLargeError once the query is too slow."""
        self._effort += effort
        if self._effort > _MOST_EFFORT:
            raise TooLargeError

    def still_needed(self, held: Holders, block: int) -> Holders:
        """The taint that is live after a block."""
        self.spend(len(held) + len(self.flow.graph.blocks[block].indices))
        if len(held) < _MANY:
            return held
        rank, last = self.ranks[block], self._last_needed
        return {key: seed for key, seed in held.items() if last.get(key, rank + 1) > rank}

    def results(self, index: int) -> list[str | int]:
        """What holds an instruction's results, of those that could matter."""
        if not self.by_data:
            return [CONTROL]
        instruction = self.instructions[index]
        stored = [index] if self.useful & spaces_written(instruction) else []
        return [*(key for key in instruction.writes if key in self.useful), *stored]
