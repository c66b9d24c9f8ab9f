"""Says which sync instructions are needed, by replaying the launch without them."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from asmscope.isa.model import Instruction
from asmscope.simulate.trace.events import Fence
from asmscope.verify.cluster import ClusterCheck
from asmscope.verify.hazards import Departure, Findings, Hazard

MOST_MOMENTS = 3_000_000  # replayed for all the instructions together
# Deleting one of these only takes order away, and so never mends a hazard. Deleting a wait can
# mend the hang that deleting its arrival makes.
_PASSIVE = ("barrier", "wait", "poll", "await", "fence", "mma-fence")
_GLOBAL = "it may be there for global memory, where races are not looked for"
_UNCHECKED = {
    "memory": _GLOBAL,
    "warp": "one lane may then signal for the whole warp, which is taken on trust",
    "tcgen05": "the manual asks for it, though shipping compilers leave it out",
    "other": "what it orders is not checked",
}


class Need(NamedTuple):
    needed: bool | None
    reason: str
    hazard: Hazard | None = None  # the first that appears without it
    departure: Departure | None = None  # a note that appears without it
    removable: bool = False  # it is one of a set that can all go together


_NEEDLESS = Need(False, "no hazard appears without it at this launch")

# Replays a cluster without some instructions, up to the first hazard that is new.
Attempt = Callable[[ClusterCheck, Collection[Instruction]], Findings]


class Needs:
    """`base` is what was found with nothing deleted. Without `jointly`, none is `removable`."""

    def __init__(self, base: Findings, attempt: Attempt, most_moments: int, jointly: bool) -> None:
        self._jointly = jointly
        self._base, self._attempt, self._most_moments = base, attempt, most_moments
        self._answers: dict[Instruction, Need] = {}
        self._alone: set[Instruction] = set()  # those that cannot go with the others

    def of(
        self, instructions: Sequence[Instruction], clusters: Sequence[ClusterCheck], all_kinds: bool
    ) -> list[Need]:
        """Earlier instructions have the first claim to be in the set that can go together."""
        budget = self._most_moments + sum(each.moments for each in clusters)
        for cluster in sorted(clusters, key=lambda each: sum(map(len, each.trace.ordering))):
            ran = {
                x.instruction: x for events in cluster.trace.warps for x in set(events) if x.lanes
            }
            undecided = [x for x in instructions if x in ran and not self._answer(x).needed]
            together = {x for x in undecided if x in self._answers and self._can_join(x)}
            if together and self._outcome(cluster, together) is not _NEEDLESS:
                together = set()
            for each in (x for x in undecided if x not in together):
                operation = ran[each].operation
                if sum(x.moments for x in clusters) > budget:
                    self._answers[each] = Need(None, "the launch is too long to replay so often")
                    continue
                self._try(cluster, each, together)
                if isinstance(operation, Fence) and operation.kind in _UNCHECKED:
                    self._record(each, Need(None, _UNCHECKED[operation.kind]))
        return [self._final(each, all_kinds) for each in instructions]

    def _answer(self, instruction: Instruction) -> Need:
        return self._answers.get(instruction, _NEEDLESS)

    def _can_join(self, instruction: Instruction) -> bool:
        passive = instruction.effects.sync in _PASSIVE and instruction not in self._alone
        return self._jointly and passive and self._answer(instruction) is _NEEDLESS

    def _try(
        self, cluster: ClusterCheck, instruction: Instruction, together: set[Instruction]
    ) -> None:
        """What can go along with the others can go alone, so one replay often answers both."""
        joins = self._can_join(instruction)
        outcome = self._outcome(cluster, {instruction, *(together if joins else ())})
        if joins and outcome is _NEEDLESS:
            together.add(instruction)
        elif joins and together:
            self._alone.add(instruction)
            outcome = self._outcome(cluster, {instruction})
        self._record(instruction, outcome)

    def _record(self, instruction: Instruction, need: Need) -> None:
        """Of several clusters' answers, "needed" outweighs "unknown", and that the rest."""
        known = self._answers.get(instruction, _NEEDLESS)
        self._answers[instruction] = max(
            known,
            need,
            key=lambda each: ((False, None, True).index(each.needed), bool(each.departure)),
        )

    def _outcome(self, cluster: ClusterCheck, without: Collection[Instruction]) -> Need:
        found, base = self._attempt(cluster, without), self._base
        if hazard := next((x for key, x in found.hazards.items() if key not in base.hazards), None):
            return Need(True, hazard.reason, hazard)
        if doubts := [reason for at, reason in found.doubts.items() if at not in base.doubts]:
            return Need(None, f"without it the check is incomplete: {doubts[0]}")
        if found.unordered - base.unordered:
            return Need(None, _GLOBAL)
        departure = next((each for each in found.notes if each not in base.notes), None)
        return _NEEDLESS._replace(departure=departure) if departure else _NEEDLESS

    def _final(self, instruction: Instruction, all_kinds: bool) -> Need:
        answer = self._answer(instruction)
        if answer.needed:
            return answer
        if self._base.hazards:
            return Need(None, "the kernel has a hazard with it and without it")
        if self._base.doubts:
            return Need(None, "the check is incomplete")
        if instruction not in self._answers:
            if all_kinds:
                return Need(False, "it never runs at this launch")
            return Need(None, "it did not run in the blocks that were replayed")
        return answer._replace(removable=self._can_join(instruction))
