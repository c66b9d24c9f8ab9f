"""For each SASS instruction that a trace records: the operands needed, and what they mean.

The operands follow from what ptxas makes of PTX. The tests hold each trace against the PTX's.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod

from asmscope.core.launch import WARP_SIZE
from asmscope.flow.structure import Flow
from asmscope.flow.values.lanes.sass_step import address_of, joined, plain
from asmscope.flow.values.lanes.spaces import RANK_BIT
from asmscope.flow.values.lanes.step import Source, Sum
from asmscope.flow.values.lanes.values import LANE_IDS, constant
from asmscope.isa.effects import shape_of
from asmscope.isa.model import Address, Descriptor, Instruction, Register
from asmscope.simulate.accesses import COLUMNS_A_UNIT, TENSOR_COLUMNS, bulk_bytes
from asmscope.simulate.flops import DEPTH_BITS, tcgen05_bits
from asmscope.simulate.program import Action
from asmscope.simulate.trace import copies, events, tensor_cores
from asmscope.simulate.trace.events import Operation, Place, Unit
from asmscope.simulate.trace.tensor_maps import Box
from asmscope.simulate.trace.warp import Decoded, Value, Warp, by_thread
from asmscope.simulate.trace.watches import Watch, always, always_gives, by_lane, for_each, literal

_Decode = Callable[..., Operation | Sequence[Operation] | None]

_U32 = _WHOLE_WARP = 0xFFFFFFFF
_MOST_ARRIVALS = 1 << 20  # an mbarrier holds its count as this, less the count
_COMMITS: dict[str, Unit] = {"LDGDEPBAR": "cp.async", "UTMACMDFLUSH": "bulk"}
_FENCES = {"S": events.Fence("proxy"), "T": events.Await("tcgen05.st", 0, True)}


class Watches:
    """For one function."""

    def __init__(self, flow: Flow) -> None:
        self._flow, self._code = flow, flow.function.instructions
        self._counted: dict[str, set[Unit]] = {}  # the units whose groups each scoreboard counts
        self._awaits_loads: set[int] = set()
        for index, each in enumerate(self._code):
            control = each.control
            if unit := _COMMITS.get(each.mnemonic):
                boards = (control.write_scoreboard, control.read_scoreboard) if control else ()
                board = next((x for x in boards if x is not None), 0)
                self._counted.setdefault(f"SB{board}", set()).add(unit)
            elif control and "tcgen05.ld" in each.classes:
                self._awaits_loads.update(self._next_wait(index, control.write_scoreboard))
        self._keeps_books = flow.function.count("tmem-find") > 0

    def of(self, action: Action) -> Watch | None:
        """None for an instruction that only computes, or touches no memory that is traced."""
        try:
            watch = self._watch(action)
        except (LookupError, ValueError, TypeError):
            return always(events.Unknown("its operands are not as expected", True))
        if action.site.indices[0] not in self._awaits_loads:
            return watch
        decode, operands = watch or always()
        awaited = (_WHOLE_WARP, events.Await("tcgen05.ld", 0, True))
        return (lambda warp, values: [awaited, *decode(warp, values)]), operands

    def _next_wait(self, index: int, board: int | None) -> list[int]:
        """All that is left of `tcgen05.wait::ld` is a wait for the load's scoreboard."""
        later = enumerate(self._code[index + 1 :], index + 1)
        return next(([at] for at, x in later if x.control and board in x.control.waits), [])

    def _watch(self, action: Action) -> Watch | None:
        instruction, classes = action.instruction, action.instruction.classes
        if instruction.never_runs:
            return None
        if "mbarrier-poll" in classes:
            return self._own(self._poll(action))
        if instruction.mnemonic == "DEPBAR":
            return _for_all(*self._awaits(instruction))
        if "tmem-find" in classes:
            return _allocation(action)
        if decode := _DECODERS.get(instruction.mnemonic):
            return self._own(decode(instruction)) if "mbarrier" in classes else decode(instruction)
        if "wgmma" in classes:
            return _wgmma(instruction)
        if "tcgen05.mma" in classes:
            return _tcgen05_mma(instruction)
        return _bulk(instruction) if "tma" in classes else self._other(action)

    def _awaits(self, instruction: Instruction) -> Iterator[Operation]:
        """`DEPBAR.LE SB0, 2` counts one scoreboard down, and a list in braces drains others."""
        operands = list(instruction.operands)
        limits = {str(operands[0]): literal(operands[1])} if "LE" in instruction.modifiers else {}
        drained = re.search(r"\{(.*)\}", instruction.code)
        limits |= {f"SB{each}": 0 for each in re.findall(r"\d", drained[1] if drained else "")}
        for board, pending in limits.items():
            yield from (
                events.Await(each, pending) for each in sorted(self._counted.get(board, ()))
            )

    def _other(self, action: Action) -> Watch | None:
        instruction, access, index = action.instruction, action.access, action.site.indices[0]
        if action.jump and self._flow.graph.block_of(index).open_ended:
            return always(events.Unknown("its targets are missing", True))
        if instruction.effects.opaque and "call" not in instruction.classes:
            return always(events.Unknown("it is not modelled", True))
        if access is None or access.space not in ("shared", ""):
            return None
        if self._spins(index) and access.space:
            return always(events.Unknown("it waits on a flag in shared memory", True))
        return self._own(by_lane(access, access.space))

    def _spins(self, index: int) -> bool:
        loop = self._flow.loop_of(index)
        return loop is not None and loop.kind == "spin"

    def _own(self, watch: Watch | None) -> Watch | None:
        """Leaves out the books that ptxas keeps of tensor memory, in the driver's shared memory."""
        if not (watch and self._keeps_books):
            return watch
        decode, operands = watch

        def checked(warp: Warp, values: Sequence[Value]) -> Decoded:
            first = values[0]
            reserved = first.known & (first.bits % (1 << RANK_BIT) < warp.start.shared_first)
            return () if reserved[warp.lanes].all() else decode(warp, values)

        return checked, operands

    def _poll(self, action: Action) -> Watch:
        """A poll that is retried at once is a wait. Any other fails, as in PTX."""
        instruction, index = action.instruction, action.site.indices[0]
        kind = events.Wait if self._spins(index) or self._is_first_try(index) else events.Peek
        if kind is events.Peek:
            always_gives(action, 0)

        def decode(warp: Warp, address: int, bits: int | None = None) -> Operation:
            return kind(warp.barrier(address, "shared"), bits and bits >> 31 & 1)

        phase = _registers(instruction)[-1]
        writers = self._flow.definitions.reaching(index, phase.key)
        has_token = any("mbarrier-arrive" in self._code[each].classes for each in writers)
        return for_each(decode, *_places(instruction), *[plain(phase)] * (not has_token))

    def _is_first_try(self, index: int) -> bool:
        """ptxas tries once in line, and branches to the retries."""
        graph, result = self._flow.graph, self._code[index].writes
        block = graph.block_of(index)
        while not any(map(_signals, self._code[max(index + 1, block.start) : block.stop])):
            if not set(result).isdisjoint(self._code[block.stop - 1].reads):
                return any(self._spins(graph.blocks[each].start) for each in block.successors)
            if block.targets or block.fallthrough is None:
                break
            block = graph.blocks[block.fallthrough]
        return False


def _signals(instruction: Instruction) -> bool:
    return instruction.effects.sync in ("arrive", "barrier") or "tma" in instruction.classes


def _registers(instruction: Instruction) -> list[Register]:
    return [x for x in instruction.sources if isinstance(x, Register) and not x.predicate]


def _places(instruction: Instruction) -> list[Sum]:
    return [address_of(each) for each in instruction.operands if isinstance(each, Address)]


def _named(operand: Address | Descriptor) -> Register:
    """The first of the run of registers that stands in brackets."""
    base = (operand.address if isinstance(operand, Descriptor) else operand).base
    if not isinstance(base, Register):
        raise TypeError
    return base


def _described(instruction: Instruction, *kinds: str) -> list[Descriptor]:
    return [x for x in instruction.operands if isinstance(x, Descriptor) and x.kind in kinds]


def _once(decode: _Decode, *of: Source) -> Watch:
    """For a uniform instruction, which acts once for its warp. It is traced as its first lane's."""
    decoder = by_thread(decode)

    def first(warp: Warp, values: Sequence[Value]) -> Decoded:
        return decoder(replace(warp, lanes=warp.lanes.argmax() == LANE_IDS), values)

    return first, of


def _for_all(*operations: Operation) -> Watch | None:
    """A scoreboard is the warp's, so a group holds what any lane began."""
    return _widened(always(*operations)) if operations else None


def _widened(watch: Watch) -> Watch:
    decode, operands = watch
    return (lambda warp, values: [(_WHOLE_WARP, x) for _, x in decode(warp, values)]), operands


def _block_barrier(instruction: Instruction) -> Watch:
    """If both come from registers, the count stands above the barrier's number in one."""
    waits = instruction.effects.sync == "barrier"
    given = [x for x in instruction.operands if not (isinstance(x, Register) and x.predicate)]
    packed = len(_registers(instruction)) == 2

    def meet(warp: Warp, number: int, threads: int = 0) -> Operation:
        count = (number >> 16 if packed else threads) & 0xFFF
        return events.BlockBarrier(number & 15, count or None, waits, aligned=False)

    return for_each(meet, *(plain(x) if isinstance(x, Register) else x for x in given))


def _mbarrier(instruction: Instruction) -> Watch | None:
    words, places = instruction.modifiers, _places(instruction)
    if not places:
        return None
    if words[0] == "CCTL":
        return for_each(lambda warp, at: events.Init(warp.barrier(at, "shared"), None), *places)

    def start(warp: Warp, address: int, state: int) -> Operation:
        return events.Init(warp.barrier(address, "shared"), -(state >> 1) % _MOST_ARRIVALS)

    # A for arrivals and T for bytes. R takes the amount from the register, and X takes it away.
    amounts = next((each for each in words if re.fullmatch("A.T.", each)), "A1TR")

    def arrive(warp: Warp, address: int, amount: int) -> Operation:
        place = warp.barrier(address, "cluster" if "RED" in words else "shared")
        each, threads = {"0": 0, "1": 1, "R": amount, "X": -amount}, int(warp.lanes.sum())
        count, expects = (threads * each[letter] for letter in amounts[1::2])
        return events.Arrive((place,), count, expects, "OPTOUT" in words)

    operands = (*places, plain(_registers(instruction)[-1]))
    return {"EXCH": _once(start, *operands), "ARRIVE": for_each(arrive, *operands)}[words[0]]


def _copies_arrive(instruction: Instruction) -> Watch:
    """`cp.async.mbarrier.arrive`. Unless it counts as an arrival, each lane is owed a byte."""
    owed = "TRANSCNT" in instruction.modifiers

    def arrive(warp: Warp, address: int) -> Operation:
        places, threads = (warp.barrier(address, "shared"),), int(warp.lanes.sum())
        return events.Arrive(places, 0 if owed else threads, -threads * owed, unit="cp.async")

    if owed or "ARVCNT" in instruction.modifiers:
        return for_each(arrive, *_places(instruction))
    return always(events.Unknown("the mbarriers of sm_80 are not modelled in machine code", True))


def _warpgroup(instruction: Instruction) -> Watch | None:
    if "wgmma.wait" in instruction.classes:
        return _for_all(events.Await("wgmma", literal(instruction.operands[1])))
    return always(events.Fence("wgmma")) if "wgmma.fence" in instruction.classes else None


def _wgmma(instruction: Instruction) -> Watch | None:
    """`gdesc` names four registers: A's descriptor, and B's. `gsb0` closes the group."""
    (descriptors,), shape = _described(instruction, "gdesc"), shape_of(instruction.opcode)
    commits = [events.Commit("wgmma")] * ("gsb" in str(instruction.operands[-1]))
    if not instruction.writes:
        return _for_all(*commits)
    sparse, first = "SP" in instruction.modifiers, _named(descriptors)
    bits = (DEPTH_BITS << sparse) // shape["k"]
    transposed = ("tnspA" in descriptors.modifiers, "tnspB" in descriptors.modifiers)

    def decode(warp: Warp, b: int, a: int | None = None) -> list[Operation]:
        return [tensor_cores.wgmma(warp, a, b, shape["n"], bits, sparse, transposed), *commits]

    a = [joined(first)] * (instruction.operands[1] is descriptors)
    return for_each(decode, joined(first, after=2), *a)


def _matrix(operand: Descriptor) -> Sum:
    """A descriptor of shared memory, or an address in tensor memory."""
    return joined(_named(operand)) if operand.kind == "gdesc" else address_of(operand.address)


def _blocks(instruction: Instruction) -> int:
    return 2 if "2CTA" in instruction.modifiers else 1


def _tcgen05_mma(instruction: Instruction) -> Watch:
    a, b, d, _, shape, *scales = _described(instruction, "gdesc", "tmem", "idesc")

    def decode(warp: Warp, *operands: int) -> Operation:
        return tensor_cores.tcgen05_mma(
            warp,
            *operands,
            a_in_tensor_memory=a.kind == "tmem",
            bits=tcgen05_bits(instruction, operands[3]),
            blocks=_blocks(instruction),
            stationary="WS" in instruction.modifiers,
        )

    factors = [plain(_named(each), at) for each in scales for at in range(2)]
    return _once(decode, *map(_matrix, (d, a, b, shape)), *factors)


def _rows_and_bits(instruction: Instruction, rows: int, bits: int) -> tuple[int, int]:
    found = re.search(r"(\d+)dp(\d+)bit", instruction.opcode)
    return (int(found[1]), int(found[2])) if found else (rows, bits)


def _tensor_copy(instruction: Instruction) -> Watch:
    (rows, bits), blocks = _rows_and_bits(instruction, 128, 256), _blocks(instruction)
    return _once(
        lambda warp, to, source: tensor_cores.tcgen05_copy(warp, to, source, rows, bits, blocks),
        *map(_matrix, _described(instruction, "tmem", "gdesc")),
    )


def _tensor_move(instruction: Instruction) -> Watch:
    rows, bits = _rows_and_bits(instruction, WARP_SIZE, 32)
    repeats = next((int(x[1:]) for x in instruction.modifiers if re.fullmatch(r"x\d+", x)), 1)
    columns = repeats * bits // 32 * (2 if re.search("(PACK|EXPAND)16", instruction.opcode) else 1)

    def decode(warp: Warp, address: int) -> Operation:
        writes = "tcgen05.st" in instruction.classes
        return tensor_cores.tcgen05_move(warp, address, rows=rows, columns=columns, writes=writes)

    return for_each(decode, *map(_matrix, _described(instruction, "tmem")))


def _tensor_commit(instruction: Instruction) -> Watch:
    def commit(warp: Warp, address: int, mask: int | None = None) -> Operation:
        place = warp.barrier(address, "cluster")
        ranks = [place.block] if mask is None else copies.ranks_in(warp, mask)
        return events.Arrive(tuple(Place(x, place.address) for x in ranks), 1, unit="tcgen05")

    masks = [plain(_registers(instruction)[-1])] * ("MULTICAST" in instruction.modifiers)
    return _widened(_once(commit, *_places(instruction), *masks))


def _allocation(action: Action) -> Watch:
    first = COLUMNS_A_UNIT * (action.step.compute({}, constant(1))[-1].uniform or 0)
    return _once(
        lambda _, units: events.Allocate(first, units * COLUMNS_A_UNIT, False),
        plain(_registers(action.instruction)[-1]),
    )


def _release(instruction: Instruction) -> Watch:
    """It clears a bit for each unit of tensor memory. More bits may follow, 16 places on."""

    def release(_: Warp, kept: int) -> Operation:
        if not (freed := ~kept & _U32):
            return events.Unknown("which columns it frees is not known", False)
        first = (freed & -freed).bit_length() - 1
        units = (freed >> first & (1 << TENSOR_COLUMNS // COLUMNS_A_UNIT) - 1).bit_count()
        return events.Allocate(first * COLUMNS_A_UNIT, units * COLUMNS_A_UNIT, True)

    return _once(release, plain(_registers(instruction)[-1]))


def _bulk(instruction: Instruction) -> Watch:
    """A load has its destination and barrier side by side, and a multicast's mask from bit 16."""
    first, second = (_named(each) for each in instruction.operands if isinstance(each, Address))
    tiled, others = "tiled-copy" in instruction.classes, _registers(instruction)
    extent: Source = joined(second) if tiled else plain(others[0])
    rows = 4 if re.search("GATHER4|SCATTER4", instruction.opcode) else 1

    def box_of(warp: Warp, extent: int) -> Box | None:
        box = warp.tensor_maps.box(extent) if tiled else Box(*[bulk_bytes(extent)] * 2)
        return box and Box(box.moved * rows, box.occupied * rows)

    def store(warp: Warp, source: int, extent: int) -> Operation:
        return copies.bulk_store(warp, warp.place(source, "shared"), box_of(warp, extent), tiled)

    if instruction.effects.completion == "bulk-group":
        return _once(store, plain(first if tiled else second), extent)
    from_peer = "shared" in instruction.effects.reads

    def load(
        warp: Warp, target: int, barrier: int, extent: int, last: int | None = None
    ) -> Sequence[Operation]:
        return copies.bulk_load(
            warp,
            warp.place(target, "cluster"),
            warp.barrier(barrier, "cluster"),
            box_of(warp, extent),
            tensor_map=extent if tiled else None,
            mask=None if from_peer or last is None else last >> 16 & 0xFFFF,
            paired=_blocks(instruction) == 2,
            source=warp.place(last or 0, "shared") if from_peer else None,
        )

    last = [second] if from_peer else others[: "MULTICAST" in instruction.modifiers]
    return _once(load, plain(first), plain(first, 1), extent, *map(plain, last))


def _remote_store(instruction: Instruction) -> Watch:
    """`st.async`: a pair of registers holds the place and the barrier."""
    (address,) = (each for each in instruction.operands if isinstance(each, Address))
    size, first = instruction.effects.lane_bytes or 0, _named(address)

    def decode(warp: Warp, target: int, barrier: int) -> Operation | None:
        if barrier % (1 << RANK_BIT) < warp.start.shared_first:
            return None  # ptxas's own, which tells a peer where its tensor memory is
        touches = warp.stretch(warp.place(target, "cluster"), size, True, size)
        signals = (warp.barrier(barrier, "cluster"),)
        return events.Async("st.async", tuple(touches), signals, size * int(warp.lanes.sum()))

    return for_each(decode, Sum(((plain(first), 1),), address.offset), plain(first, 1))


def _next_work(instruction: Instruction) -> Watch:
    """`clusterlaunchcontrol.try_cancel`: its answer comes as a copy would."""
    to_all = "BROADCAST" in instruction.modifiers

    def decode(warp: Warp, target: int, barrier: int) -> Sequence[Operation]:
        mask = (1 << prod(warp.start.cluster)) - 1 if to_all else None
        places = warp.place(target, "shared"), warp.barrier(barrier, "shared")
        return copies.bulk_load(warp, *places, Box(16, 16), mask=mask)

    return _once(decode, *_places(instruction))


_DECODERS: dict[str, Callable[[Instruction], Watch | None]] = {
    "BAR": _block_barrier,
    "UCGABAR_ARV": lambda _: always(events.ClusterBarrier(waits=False)),
    "UCGABAR_WAIT": lambda _: always(events.ClusterBarrier(waits=True)),
    "WARPSYNC": lambda _: always(events.Fence("warp")),
    "MEMBAR": lambda _: always(events.Fence("memory")),
    "FENCE": lambda x: always(_FENCES.get(x.modifiers[-1], events.Fence("other"))),
    "USETMAXREG": lambda x: always(events.SetRegisters(literal(x.operands[-1]))),
    "SYNCS": _mbarrier,
    "ARRIVES": _copies_arrive,
    **dict.fromkeys(_COMMITS, lambda x: _for_all(events.Commit(_COMMITS[x.mnemonic]))),
    "WARPGROUP": _warpgroup,
    **dict.fromkeys(("LDTM", "STTM"), _tensor_move),
    "UTCCP": _tensor_copy,
    "UTCBAR": _tensor_commit,
    "UTCATOMSWS": _release,
    **dict.fromkeys(("STAS", "REDAS"), _remote_store),
    "UGETNEXTWORKID": _next_work,
    **dict.fromkeys(
        ("UTCSHIFT", "UMEMSETS"), lambda _: always(events.Unknown("it is not modelled", False))
    ),
}
