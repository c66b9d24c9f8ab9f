"""Keeps one bad file or kernel from costing the others."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TypeVar

from asmscope.core.errors import InputError
from asmscope.workflows.parallel import in_parallel

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Listings are not validated, so one that no compiler would write can trip up an analysis.
_FAULTS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def each_apart(
    items: Iterable[_Item],
    work: Callable[[_Item], _Result],
    label: Callable[[_Item], str],
    failures: list[str],
    parallel: bool = False,
    started: Callable[[int], None] = lambda done: None,
    spare: Callable[[], object] = bool,
) -> dict[_Item, _Result]:
    """Adds a line to `failures` for each item that fails. Raises InputError if all do.

    If `parallel`, only the result of `work` is sure to come back. `started` is told how many are
    done, each time another is waited for. `spare` is for work that can use a core left idle.
    """
    items, results, errors = list(items), dict[_Item, _Result](), list[InputError]()

    def attempt(at: int) -> _Result | InputError:
        try:
            return work(items[at])
        except InputError as error:
            return error
        except _FAULTS as fault:
            if os.environ.get("ASMSCOPE_RAISE_RULE_ERRORS"):  # the tests set it
                raise
            return InputError(f"{label(items[at])}: asmscope failed on this code: {fault!r}")

    with closing(in_parallel(attempt, len(items), parallel, spare)) as outcomes:
        for done, item in enumerate(items):
            started(done)
            if isinstance(outcome := next(outcomes), InputError):
                errors.append(outcome)
            else:
                results[item] = outcome
    if errors and not results:
        raise errors[0]
    failures += map(str, errors)
    return results
