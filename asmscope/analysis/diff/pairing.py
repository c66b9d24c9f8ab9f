"""Says which kernel of one input is to be compared with which of another.

One kernel pairs with one whatever their names. Namesakes are told apart by architecture, variant,
shape, file, build settings or equal code, and never paired for being the last ones left.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from asmscope.analysis.subject import Subject
from asmscope.core.arch import arch_number
from asmscope.core.grouping import group_by
from asmscope.core.names import told_apart

# Triton's cache names a folder by a hash, in base 32 or in hex. Its start is enough to find it.
_DIGEST = re.compile(r"\b([0-9A-Za-z]{8})(?:[A-Z2-7]{44}|[0-9a-f]{56})\b")


@dataclass(frozen=True)
class Side:
    """An input as it was typed, and its functions."""

    input: str
    subjects: Sequence[Subject]

    def place(self, subject: Subject) -> str | None:
        """Its file within a folder. The parts of a library are numbered, which says nothing."""
        path = PurePath(subject.label)
        if "#" in subject.label or PurePath(self.input) not in path.parents:
            return None
        return path.relative_to(self.input).as_posix().removesuffix(".ptx").removesuffix(".cubin")

    def distinct(self) -> "Side":
        """Without the builds for further shapes that gave the same code."""
        return Side(self.input, [same[0] for same in group_by(self.subjects, _identity).values()])

    def titles(self) -> dict[Subject, str]:
        """Each function's name, with as much more as it takes to tell it from its namesakes.

        Baselines are keyed by these, so their form must not change.
        """
        details: tuple[Callable[[Subject], str | None], ...] = (
            lambda each: each.kernel.variant,
            lambda each: each.arch,
            _changed,
            _shape,
            lambda each: _DIGEST.sub(r"\1", self.place(each) or ""),
            lambda each: each.code_hash,
        )
        names = [each.name for each in self.subjects]
        told = told_apart(names, ([*map(detail, self.subjects)] for detail in details))
        titles = {}
        seen: Counter[str] = Counter()
        for subject, title in zip(self.subjects, told, strict=True):
            seen[title] += 1
            titles[subject] = title if seen[title] == 1 else f"{title} ({seen[title]})"
        return titles


@dataclass(frozen=True)
class Pairs:
    pairs: list[tuple[Subject, Subject]]
    only_a: list[Subject]
    only_b: list[Subject]
    ambiguous: list[str]  # names that are left over on both sides


def _named(subject: Subject) -> Hashable:
    return subject.name, subject.arch and arch_number(subject.arch)


def _changed(subject: Subject) -> str:
    problem = subject.kernel.problem
    changed = sorted(problem.changed.items()) if problem else ()
    return " ".join(f"{name}={value}" for name, value in changed)


def _shape(subject: Subject) -> str | None:
    return subject.kernel.problem.shape_label if subject.kernel.problem else None


def _identity(subject: Subject) -> Hashable:
    if subject.kernel.problem is None:
        return subject
    return _named(subject), subject.kernel.variant, _changed(subject), _code(subject)


def _settings(subject: Subject) -> Hashable:
    build = subject.kernel.module.build
    return (*sorted(build.options.items()), *sorted(build.assumptions.items())) or None


def _code(subject: Subject) -> Hashable:
    function = None if subject.code_hash else subject.ptx or subject.sass
    return function.span.text if function else subject.code_hash


# Tried in order. A key pairs two functions only if no other function on either side has it, so
# that nothing is paired for being the last one left. A key that holds None pairs nothing.
_Key = Callable[[Side, Subject], tuple[Hashable, ...]]
_CASE_KEYS: tuple[_Key, ...] = (
    lambda side, each: (_named(each), each.kernel.variant, _changed(each), _shape(each)),
    lambda side, each: (each.name, each.kernel.variant, _changed(each), _shape(each)),
    lambda side, each: (each.entry or None, each.kernel.variant, _changed(each), _shape(each)),
)
_KEYS: tuple[_Key, ...] = (
    lambda side, each: (_named(each), each.kernel.variant, _changed(each)),
    lambda side, each: (_named(each), each.kernel.variant),
    lambda side, each: (_named(each), side.place(each)),
    lambda side, each: (_named(each), _settings(each)),
    lambda side, each: (_named(each), _code(each)),
    lambda side, each: (_named(each),),
    lambda side, each: (each.name,),
    lambda side, each: (each.name, _settings(each)),
    lambda side, each: (each.entry or None, each.kernel.variant),
    lambda side, each: (each.entry or None,),
    lambda side, each: (),
)


def pair_up(a: Side, b: Side) -> Pairs:
    """Two codes are compared once, however many shapes they were built for."""
    by_case = {(_identity(x), _identity(y)): (x, y) for x, y in _matched(a, b, _CASE_KEYS)[::-1]}
    done_a, done_b = {x for x, _ in by_case}, {y for _, y in by_case}
    pairs = list(by_case.values())
    order = {subject: number for number, subject in enumerate(a.subjects)}
    a, b = a.distinct(), b.distinct()
    for x, y in _matched(a, b, _KEYS):
        if _identity(x) not in done_a and _identity(y) not in done_b:
            pairs.append((x, y))
            done_a.add(_identity(x))
            done_b.add(_identity(y))
    only_a = [each for each in a.subjects if _identity(each) not in done_a]
    only_b = [each for each in b.subjects if _identity(each) not in done_b]
    shared = {each.name for each in only_a} & {each.name for each in only_b}
    return Pairs(sorted(pairs, key=lambda pair: order[pair[0]]), only_a, only_b, sorted(shared))


def pair_by_name(before: Sequence[Subject], after: Sequence[Subject]) -> dict[Subject, Subject]:
    """For two builds of one variant: the earlier form of each function in `after` that has one.

    A variant may launch one function twice, with other constants. Those pair in order.
    """
    earlier = group_by(before, lambda each: each.name)
    return {each: earlier[each.name].pop(0) for each in after if earlier.get(each.name)}


def _matched(a: Side, b: Side, keys: Sequence[_Key]) -> list[tuple[Subject, Subject]]:
    partners: dict[Subject, Subject] = {}
    taken: set[Subject] = set()
    for key in keys:
        if len(partners) == min(len(a.subjects), len(b.subjects)):
            break
        in_b = _sole_holders(b, key)
        for value, subject in _sole_holders(a, key).items():
            if value in in_b and subject not in partners and in_b[value] not in taken:
                partners[subject] = in_b[value]
                taken.add(in_b[value])
    return list(partners.items())


def _sole_holders(side: Side, key: _Key) -> dict[Hashable, Subject]:
    holders = group_by(side.subjects, lambda subject: key(side, subject))
    return {value: x[0] for value, x in holders.items() if len(x) == 1 and None not in value}
