"""One sentence on speed: from a measurement if there is one, else from the estimate."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

from asmscope.analysis.diff.comparison import Pair
from asmscope.analysis.diff.gaps import namesakes_elsewhere
from asmscope.analysis.diff.timing_changes import TimingChange, timing_changes
from asmscope.analysis.estimates.outlook import RESOLUTION
from asmscope.analysis.estimates.results import LIMITS, KernelEstimate, Outlook
from asmscope.analysis.kernel.summary import KernelSummary, TimedCode
from asmscope.analysis.timing.timings import Timing
from asmscope.core.arch import arch_number
from asmscope.core.numbers import figure
from asmscope.core.problem import shape_text
from asmscope.core.text import listed

_CLEAR_APART = 1.2  # a ratio of times

_Kernels = Mapping[str, KernelSummary]


class Pace(NamedTuple):
    sentence: str
    slower: str | None = None  # its title, where the difference is clear
    ratio: float = 1  # of its time to the other's


def estimates_by_title(kernels: _Kernels, outlook: Outlook | None) -> dict[str, KernelEstimate]:
    return dict(zip(kernels, outlook.kernels, strict=False)) if outlook else {}


def is_unchanged(pair: Pair) -> bool:
    """The same code, and nothing else that could change its time."""
    return pair.sameness in ("identical", "renamed") and not pair.may_differ_in_time


def pace_of_pair(pair: Pair) -> Pace:
    if is_unchanged(pair):
        return Pace("They are the same code, so neither should be faster.")
    if not pair.kernels[0].entry:
        return Pace("A device function has no time of its own: see the kernels that call it.")
    return pace_of_rivals(dict(zip("AB", pair.kernels, strict=True)), pair.timings, pair.estimated)


def pace_of_rivals(
    kernels: _Kernels,
    timings: Sequence[TimingChange],
    outlook: Outlook | None,
    elsewhere: Sequence[TimedCode] = (),
) -> Pace:
    titles, pair = list(kernels), list(kernels.values())
    shape = pair[0].case.shape if pair[0].case else None
    if measured := _measured(titles, timings, shape):
        return measured._replace(sentence=f"{measured.sentence}.")
    if apart := next((each for each in timings if each.shape == shape), None):
        return _timed_apart(titles, apart)
    estimated = _estimated(titles, outlook)
    for a, b in namesakes_elsewhere(pair, elsewhere):
        if other := _measured(titles, list(timing_changes(a.timings, b.timings)), shape):
            said = f"{other.sentence} as built for {a.arch}; the {pair[0].arch} code was not timed."
            if estimated and estimated.slower not in (None, other.slower):
                said += f" For that code the estimate differs: {estimated.sentence}."
                return estimated._replace(sentence=said)
            return other._replace(sentence=said)
    if estimated:
        return estimated._replace(sentence=f"Estimated, not measured: {estimated.sentence}.")
    return Pace(
        f"Which is faster is not known: no run timed both, and {_no_estimate(pair, outlook)}."
    )


def _measured(
    titles: Sequence[str], timings: Sequence[TimingChange], shape: Mapping[str, int] | None
) -> Pace | None:
    """At the kernels' own shape, or else at the largest. The sentence has no full stop."""
    together = [each for each in timings if each.speedup]
    one = max(together, key=lambda x: (x.shape == shape, prod(x.shape.values())), default=None)
    if one is None or one.speedup is None:
        return None
    at = f" at {shape_text(one.shape)}" * (one.shape != shape)
    where = f"measured on {one.gpu}" + " with a warm cache" * (one.cache == "warm")
    where += "; the results are unchecked" * one.unchecked
    winners = {x.speedup.ratio > 1 for x in together if x.speedup and x.speedup.clear}
    if not one.speedup.clear:
        times = " µs against ".join(str(figure(each)) for each in one.median_us)
        mixed = ", though there is at other shapes" * bool(winners)
        return Pace(f"There is no clear difference in speed{at} ({times}){mixed}, {where}")
    fast = int(one.speedup.ratio > 1)
    ratio = max(one.speedup.ratio, 1 / one.speedup.ratio)
    times = f"{figure(one.median_us[fast])} µs against {figure(one.median_us[1 - fast])}"
    mixed = ", though slower at other shapes" * (len(winners) > 1)
    return Pace(
        f"{titles[fast]} is {ratio:.2f} times as fast as {titles[1 - fast]}{at} ({times}){mixed}, "
        + where,
        titles[1 - fast],
        ratio,
    )


def _timed_apart(titles: Sequence[str], timing: TimingChange) -> Pace:
    """Two runs may have had two cards, so it gives no ratio, and a small gap is no verdict."""
    (short, fast), (long, slow) = sorted(zip(timing.median_us, titles, strict=True))
    said = f"{fast} takes {figure(short)} µs and {slow} {figure(long)}"
    said += f", measured in separate runs on {timing.gpu}."
    return Pace(said, slow, long / short) if long > _CLEAR_APART * short else Pace(said)


def _estimated(titles: Sequence[str], outlook: Outlook | None) -> Pace | None:
    """The sentence is a clause."""
    if outlook is None or not all(each.time_us for each in outlook.kernels):
        return None
    times = (each.time_us or 0 for each in outlook.kernels)
    (short, fast), (long, slow) = sorted(zip(times, titles, strict=True))
    if long - short < RESOLUTION * long:
        return Pace(f"they are too close to call on the {outlook.gpu} (about {figure(long)} µs)")
    both = f"{figure(short)} µs against {figure(long)}"
    ratio = long / short
    return Pace(f"{fast} is {ratio:.1f} times as fast on the {outlook.gpu} ({both})", slow, ratio)


def pace_of_each(kernels: _Kernels, outlook: Outlook | None) -> Pace:
    """For one kernel, or for several that need not do the same work: times, and no ratio."""
    timed = {title: own for title, kernel in kernels.items() if (own := _own_timing(kernel))}
    gpu = next((each.gpu for each in timed.values()), None)
    if times := {x: each.median_us or 0 for x, each in timed.items() if each.gpu == gpu}:
        whole = any(len(each.code_hashes) > 1 for each in timed.values())
        launches = " A time is that of all of a variant's launches." * whole
        return Pace(f"Measured on {gpu}: {_times(times, len(kernels))}.{launches}")
    estimates = estimates_by_title(kernels, outlook)
    if outlook and (times := {x: each.time_us for x, each in estimates.items() if each.time_us}):
        limit = outlook.kernels[0].limit if len(kernels) == 1 else None
        limited = f", limited by {LIMITS[limit]}" if limit else ""
        limited += ": its warps mostly wait" * (limit == "latency")
        said = f"on the {outlook.gpu}, {_times(times, len(kernels))}{limited}"
        return Pace(f"Estimated, not measured: {said}.")
    at = " at this shape" * any(kernel.timings for kernel in kernels.values())
    if not outlook and len(kernels) > 1 and any(x.launch and x.sass for x in kernels.values()):
        return Pace(f"Nothing was timed{at}; `asmscope estimate` predicts each kernel's time.")
    why = _no_estimate(list(kernels.values()), outlook)
    return Pace(f"The speed is not known: nothing was timed{at}, and {why}.")


def _own_timing(kernel: KernelSummary) -> Timing | None:
    shape = kernel.case.shape if kernel.case else None
    timed = [each for each in kernel.timings if each.median_us and shape in (None, each.shape)]
    return timed[0] if timed and (shape or len(timed) == 1) else None


def _times(times: Mapping[str, float], total: int) -> str:
    ranked = sorted(times, key=times.__getitem__)
    if total == 1:
        return f"it takes {figure(times[ranked[0]])} µs"
    first, *others = ranked if len(ranked) <= 2 else (ranked[0], ranked[-1])
    said = [f"{first} takes {figure(times[first])} µs"]
    said += [f"{title} {figure(times[title])} µs" for title in others]
    return listed(said) + f", with {len(ranked) - 2:,} more in between" * (len(ranked) > 2)


def _no_estimate(kernels: Sequence[KernelSummary], outlook: Outlook | None) -> str:
    if reasons := [each.reason for each in (outlook.kernels if outlook else ()) if each.reason]:
        return f"there is no estimate, since {reasons[0]}"
    if not all(kernel.launch for kernel in kernels):
        return "an estimate needs the launch (--launch FILE)"
    if not all(kernel.sass for kernel in kernels):
        return "an estimate needs the machine code (--assemble)"
    if len({arch_number(kernel.arch) for kernel in kernels if kernel.arch}) > 1:
        return "they are built for different GPUs (`asmscope estimate` gives each one's time)"
    return "nothing was estimated here (`asmscope estimate` does that)"
