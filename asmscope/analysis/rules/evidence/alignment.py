"""What keeps a tile compiler from widening an access: the terms of its address and of its mask.

The compiler widens only if it knows that each run of 16 bytes starts at a multiple of 16 and lies
under one mask. So each term of those sums is followed back through the PTX, with the number of
low bits that are known to be zero. Constants are left out, since real addresses show theirs.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from asmscope.analysis.rules.evidence.accesses import WIDEST, Group, arguments_read, as_written
from asmscope.analysis.rules.evidence.code import Evidence
from asmscope.analysis.rules.evidence.values import address_of
from asmscope.isa.model import Address, Immediate, Instruction, Operand, Register, Special

Kind = Literal[
    "argument",  # with its value
    "stride",  # an argument that multiplies an index, with its value
    "step",  # an argument that multiplies the lane's place in the row, with its value
    "pointer",
    "block",  # a block's index, with its axis
    "counter",  # a loop's, with a constant step
    "loaded",
    "lane",  # the low bits of the thread's index, which run along the row
    "row",  # its higher bits
    "computed",  # each thread divides, clamps or folds its own index
    "unknown",
]


class Term(NamedTuple):
    kind: Kind
    value: int = 0


GIVEN: tuple[Kind, ...] = ("argument", "stride")
_Zeros = Mapping[Term, int]
_LANE, _ROW, _COMPUTED, _POINTER = Term("lane"), Term("row"), Term("computed"), Term("pointer")
UNIT = Term("step", 1)
_TOLD = WIDEST.bit_length() - 1  # a compiler is told of a multiple of 16, and of nothing less
_SUMS = ("add", "sub", "or", "xor", "mov", "cvt", "cvta", "neg", "not", "selp", "shfl")
_DEEPEST = 100


class Obstacles(NamedTuple):
    """The terms that may be no multiple of what a wide access needs."""

    address: set[Term]
    mask: set[Term]
    through_loaded_pointer: bool
    element_bytes: int

    def has(self, kind: Kind) -> bool:
        return any(each.kind == kind for each in self.address | self.mask)


def obstacles_of(kernel: Evidence, group: Group) -> Obstacles | None:
    """None without the PTX or the launch."""
    index = as_written(kernel, group)
    if index is None or not (kernel.subject.launch and group.size):
        return None
    code, terms = kernel.ptx, _Terms(kernel)
    access, graph = code[index], code.flow.graph
    address = terms.of(index, address_of(access))
    masks = access.operands[3:] if group.noun == "copies" else ()
    uses = [(index, each) for each in (access.guard, *masks) if each]
    before = graph.predecessors[graph.block_numbers[index]]
    if len(before) == 1:  # a mask may be a branch round it
        last = graph.blocks[before[0]].indices[-1]
        uses += [(last, guard)] if (guard := code[last].guard) else []
    made = {i for at, operand in uses for i in code.values.ancestors(at, operand, ("setp",))}
    tests = (terms.of(i, *code[i].sources[:2]) for i in made if code[i].mnemonic == "setp")
    # A test of the row's number is the same all along the row.
    bounds = _merged(each for each in tests if _LANE in each or _COMPUTED in each)
    # No term is scaled by less than an element.
    element = min([group.size, *(1 << zeros for zeros in address.values())])
    short = _short_of(address, WIDEST), _short_of(bounds, WIDEST // element)
    return Obstacles(set(short[0]), set(short[1]), _POINTER not in address, element)


def _short_of(terms: _Zeros, multiple: int) -> Iterator[Term]:
    return (x for x, zeros in terms.items() if 1 << zeros < multiple and x not in (_LANE, _ROW))


def _merged(sums: Iterable[_Zeros]) -> _Zeros:
    found: dict[Term, int] = {}
    for each in sums:
        for term, zeros in each.items():
            found[term] = min(zeros, found.get(term, zeros))
    return found


def _shifted(terms: _Zeros, bits: int) -> _Zeros:
    return {term: max(zeros + bits, 0) for term, zeros in terms.items()}


def _low_zeros(number: Operand) -> int:
    value = int(number.value) if isinstance(number, Immediate) else 1
    return (value & -value).bit_length() - 1 if value else _TOLD


def _product(first: _Zeros, second: _Zeros) -> _Zeros:
    """An index times a stride is as aligned as the stride makes it, so the stride is to blame."""
    for index, stride in ((first, second), (second, first)):
        if stride and all(each.kind == "argument" for each in stride):
            if {each.value for each in stride} == {1}:
                return _merged([index, {UNIT: 0}])
            if index and all(each.kind == "argument" for each in index):
                break
            if _LANE in index:
                return {Term("step", each.value): 0 for each in stride} | {_LANE: index[_LANE]}
            least = min(index.values(), default=0)
            return {Term("stride", each.value): zeros + least for each, zeros in stride.items()}
    both = (first, second), (second, first)
    return _merged(_shifted(one, min(other.values(), default=0)) for one, other in both)


class _Terms:
    def __init__(self, kernel: Evidence) -> None:
        self._kernel, self._code = kernel, kernel.ptx
        self._made: dict[int, _Zeros] = {}
        self._depth = 0

    def of(self, index: int, *operands: Operand | None) -> _Zeros:
        """Of their sum."""
        found: list[_Zeros] = []
        for each in operands:
            if isinstance(each, Special):
                name, _, axis = each.name.partition(".")
                if name in ("%ctaid", "%clusterid"):
                    found.append({Term("block", "xyz".index(axis)): 0})
                else:
                    found.append({_LANE if name in ("%tid", "%laneid") else Term("unknown"): 0})
            elif isinstance(each, Address | Register):
                found += map(self._result, self._code.values.writers(index, each))
        return _merged(found)

    def _result(self, index: int) -> _Zeros:
        if index not in self._made:
            if self._depth > _DEEPEST:
                return {Term("unknown"): 0}
            self._made[index] = {}  # a loop's counter adds nothing to itself but its step
            self._depth += 1
            self._made[index] = self._work_out(index, self._code[index])
            self._depth -= 1
        return self._made[index]

    def _is_counter(self, index: int) -> bool:
        code = self._code
        made = (i for each in code[index].sources for i in code.values.ancestors(index, each))
        return code.flow.work_loop_of(index) is not None and index in made

    def _work_out(self, index: int, each: Instruction) -> _Zeros:
        is_parameter = "constant-load" in each.classes
        for _, value in arguments_read(self._kernel, [index]) if is_parameter else ():
            if isinstance(value, int):
                return {Term("argument", value): _TOLD * (value % WIDEST == 0)}
            return {_POINTER: _TOLD}
        if each.classes & {"load", "atomic"}:
            return {Term("unknown" if is_parameter else "loaded"): 0}
        name = "hi" if "hi" in each.modifiers else each.mnemonic
        sources = each.sources[: 1 if name == "shfl" else 2 if name == "selp" else 3]
        parts = [self.of(index, source) for source in sources]
        constant = next((x for x in sources[:2] if isinstance(x, Immediate)), None)
        terms = _merged(parts)
        if name in ("mul", "mad"):
            scaled = _shifted(_merged(parts[:2]), _low_zeros(constant)) if constant else None
            return _merged([_product(*parts[:2]) if scaled is None else scaled, *parts[2:]])
        if name == "shl" and constant:
            return _shifted(terms, int(constant.value))
        if name == "and" and constant:
            least = _low_zeros(constant)
            return {
                _ROW if x == _LANE and n < least else x: max(n, least) for x, n in terms.items()
            }
        if name in ("shr", "bfe") and constant:
            bits = int(constant.value)
            terms = {_ROW if x == _LANE and n < bits else x: n for x, n in terms.items()}
            return _shifted(terms, -bits)
        if name == "add" and constant and self._is_counter(index):
            return _merged([terms, {Term("counter"): _low_zeros(constant)}])
        if name in _SUMS:
            return terms
        if _LANE in terms or _COMPUTED in terms:
            return {_COMPUTED: 0}
        if name in ("min", "max"):
            return terms
        # What splits a block's number into several is neither a stride nor a bound.
        return dict.fromkeys([x for x in terms if x.kind not in GIVEN] or [Term("unknown")], 0)
