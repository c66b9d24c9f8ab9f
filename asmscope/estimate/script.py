"""A cluster's trace as steps, with the replay's pairings as gates between them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from asmscope.estimate.hardware import Hardware
from asmscope.estimate.shorten import Weights, shortened
from asmscope.estimate.steps import Step, Steps
from asmscope.simulate.replay.driver import Replay
from asmscope.simulate.replay.log import Log, Moment
from asmscope.simulate.trace.events import Event, Exit, Invalid, Trace, Unknown

_CLUSTER_BARRIER = 180  # cycles; Luo et al. give this for a load from another SM


@dataclass(slots=True)
class Link:
    """A gate opens once all its signals have come. A step waits for one, and signals others."""

    waits: int | None = None
    signals: tuple[int, ...] = ()


@dataclass
class Script:
    """For each warp, its steps; each has a link or None, and stands for `weights` of its like."""

    steps: list[list[Step]]
    links: list[list[Link | None]]
    weights: list[Weights]
    signals: list[int]  # that each gate needs
    delays: list[float]  # from a gate's last signal to its opening
    blocks: int  # in the cluster
    unpaired: list[str] = field(default_factory=list)  # why some waits are taken to pass at once


def _certain(trace: Trace) -> Trace:
    """What may run is taken to run, and what is not understood to order nothing."""
    changed = {
        event: replace(event, doubt="", operation=None if unclear else event.operation)
        for event in set().union(*trace.tallies)
        if (unclear := isinstance(event.operation, Unknown | Invalid)) or event.doubt
    }
    if not changed:
        return trace
    return replace(trace, warps=[[changed.get(x, x) for x in events] for events in trace.warps])


def _is_whole(log: Log) -> bool:
    return sum(type(each.event.operation) is Exit for each in log.moments) == len(log.trace.warps)


def script_of(trace: Trace, steps: Steps, hardware: Hardware, share: float) -> Script:
    """Of about `share` of the trace, if its loops can be shortened."""
    trace = _certain(trace)
    short, weights = shortened(trace, share)
    log = Replay(short).finish()
    if not _is_whole(log) and sum(map(len, short.warps)) < sum(map(len, trace.warps)):
        log, weights = Replay(trace).finish(), [np.ones(len(each)) for each in trace.warps]
    script = Script([], [], [], [], [], len(trace.blocks))
    links = _links(log, script, hardware)
    for warp, events in enumerate(log.trace.warps):
        scaled = weights[warp] * [trace.scale_of(warp, each) for each in events]
        _add_warp(script, events, links[warp], scaled, steps)
    if not _is_whole(log):
        script.unpaired = [*(each.reason for each in log.faults), *log.unknown.values()][-1:]
    return script


def _links(log: Log, script: Script, hardware: Hardware) -> list[dict[int, Link]]:
    links: list[dict[int, Link]] = [defaultdict(Link) for _ in log.trace.warps]

    def add_gate(signals: list[Moment], waits: list[Moment], delay: float) -> None:
        gate = len(script.signals)
        script.signals.append(len(signals))
        script.delays.append(delay)
        for each in signals:
            links[each.warp][each.position].signals += (gate,)
        for each in waits:
            links[each.warp][each.position].waits = gate

    for phase in log.phases:
        delays = {"named": hardware.barrier + 2 * len(phase.signals), "cluster": _CLUSTER_BARRIER}
        add_gate(phase.signals, phase.waits, delays.get(phase.barrier.kind, 0))
    for moment in log.moments:
        if moment.completes and not moment.signals:
            # A unit finishes a warp's operations in order, so the last of each warp's is enough.
            last = {each.warp: each for each in (*moment.completes, *moment.beside)}
            add_gate(list(last.values()), [moment], 0)
    return links


def _add_warp(
    script: Script, events: list[Event], links: dict[int, Link], weights: Weights, steps: Steps
) -> None:
    parts = list(map(steps.of, events))
    counts = np.fromiter(map(len, parts), np.int64)
    firsts = (np.cumsum(counts) - counts).tolist()
    own: list[Link | None] = [None] * int(counts.sum())
    for position, link in links.items():
        own[firsts[position]] = link
    script.steps.append([step for part in parts for step in part])
    script.links.append(own)
    script.weights.append(np.repeat(weights, counts))
