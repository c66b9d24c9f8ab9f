"""What a comparison's answer rests on, and the run that would test it.

Evidence
  - Measured: On NVIDIA H200, cutile is 1.68 to 3.19 times as fast at 6 shapes.
  - Counted: triton takes 2.5 times the ideal global sectors.
"""

import shlex

from asmscope.analysis.diff.verdict import Verdict
from asmscope.report.document import Block, Bullets, Code, Section, Text

_LONGEST_LINE = 94
_TO_TIME = "To time both, on a GPU of this architecture"


def verdict_section(verdict: Verdict | None, everything: bool) -> Section:
    """In brief it leaves out what the answer and the tables say."""
    if verdict is None:
        return Section("", [])
    parts = {
        "Measured": verdict.measured if everything or verdict.stale_commands else (),
        "Counted": verdict.counted if everything else verdict.assembled[1:],
        "Suspected": verdict.suspected if everything else (),
    }
    lines = [f"{name}: {each}" for name, sentences in parts.items() for each in sentences]
    blocks: list[Block] = [Bullets(lines)]
    if verdict.stale_commands:
        blocks += [Text("To see the stored times:"), Code(list(verdict.stale_commands))]
    if verdict.command:
        if not lines:
            return Section(_TO_TIME, [_wrapped(verdict.command)])
        blocks += [Text(f"{_TO_TIME}:"), _wrapped(verdict.command)]
    else:
        blocks.append(Text("To time both, declare them in a workload and `bench` that.", "faint"))
    return Section("Evidence" * bool(lines), blocks)


def _wrapped(command: str) -> Code:
    """Broken before an option, so that it still runs when it is pasted."""
    pieces: list[str] = []
    for word in map(shlex.quote, shlex.split(command)):
        if pieces and not word.startswith("--"):
            pieces[-1] += f" {word}"
        else:
            pieces.append(word)
    lines = [pieces[0]]
    for piece in pieces[1:]:
        if len(lines[-1]) + len(piece) < _LONGEST_LINE:
            lines[-1] += f" {piece}"
        else:
            lines[-1] += " \\"
            lines.append(f"    {piece}")
    return Code(lines)
