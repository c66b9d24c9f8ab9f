"""What a rule is made of. Its page is drawn from these same fields."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from asmscope.analysis.findings.finding import Severity
from asmscope.analysis.rules.evidence.code import Code, Evidence
from asmscope.analysis.subject import Subject


@dataclass(frozen=True)
class Hit:
    """One occurrence. With no `code`, it concerns the whole kernel.

    `cause` and `fix` stand in for the rule's own where the code tells more.
    """

    summary: str
    evidence: str
    weight: float
    code: Code | None = None
    indices: Sequence[int] = ()
    advice: bool = False
    faint: bool = False  # too slight to tell, but `diff` must know that it is there
    latent: bool = False  # worth telling even if this launch never reaches it
    whole_kernel: bool = False  # it slows all of the kernel, however seldom its place is run
    spelt: re.Pattern[str] | None = None  # in its source, in case the compiler lost its line
    cause: str | None = None
    fix: str | None = None


@dataclass(frozen=True, kw_only=True)
class Rule:
    """`severity` is the most that it reports. A front end's record may replace `fix`."""

    name: str
    title: str
    severity: Severity
    check: Callable[[Evidence], Iterable[Hit]]
    # For a kernel that `check` cannot judge alone: what another build of it shows.
    compare: Callable[[Subject, Subject], Hit | None] | None = None
    hides: tuple[str, ...] = ()  # rules that are silent or milder while this fault is there
    detects: str
    cause: str
    fix: str
