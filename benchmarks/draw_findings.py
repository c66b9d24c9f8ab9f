"""Draws findings at random, each with its evidence and source, for someone to judge.

    python benchmarks/draw_findings.py --seed 1 INPUT...

An input is a dump, a folder that `capture` wrote, or a cubin. Advice is drawn too. An autotuner
builds one kernel many times, so builds of one name under one input count as one kernel: it is
drawn once, in one build that has a launch if any has, and gives at most two findings.
Exits 1 if a rule failed.
"""

import argparse
import random
import sys
from collections import defaultdict

from asmscope.analysis.findings.ranking import RULE_FAILED, findings_of
from asmscope.core.names import short_name
from asmscope.core.selection import Selection
from asmscope.isa.model import SourceLine
from asmscope.workflows.inputs import subjects
from asmscope.workflows.source_files import SourceFiles

MOST_FROM_A_KERNEL = 2
CONTEXT = 4  # source lines on each side


def described(subject, finding):
    place, build, launch = finding.place, subject.kernel.module.build, subject.launch
    lines = [
        f"{finding.severity} {finding.rule}{place.phrase(in_full=True)}",
        f"kernel: {subject.name[:80]} ({subject.label}), {subject.arch}",
        f"built:  {build.compiler_text} {dict(build.options)}",
        f"launch: {launch and (launch.grid, launch.block)}",
        f"claim:  {finding.summary}: {finding.evidence}",
        f"cause:  {finding.cause}",
        f"fix:    {finding.fix}",
    ]
    if place.source_file:
        files, at = SourceFiles(subject, namesake=True), place.source_line
        for line in range(max(1, at - CONTEXT), at + CONTEXT + 1):
            text = files.line(SourceLine(place.source_file, line)) or ""
            lines.append(f"{'>' if line == at else ' '}{line:5} {text}")
    code = subject.sass if place.isa == "sass" else subject.ptx
    lines += [f"  {code.instructions[index].text[:140]}" for index in place.indices[:4]]
    return "\n    ".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--draw", type=int, default=40)
    arguments = parser.parse_args()
    chance, builds = random.Random(arguments.seed), defaultdict(list)
    for each in sorted(arguments.inputs):
        for subject in subjects([each], Selection())[0]:
            if subject.entry:
                builds[each, short_name(subject.name)].append(subject)
    kernels = chance.sample(sorted(builds), len(builds))
    drawn = read = failed = 0
    while kernels and drawn < arguments.draw:
        alike = builds.pop(kernels.pop())
        subject = chance.choice([each for each in alike if each.launch] or alike)
        found = findings_of(subject)
        read += 1
        failed += any(each.reason.startswith(RULE_FAILED) for each in found.unchecked)
        count = min(MOST_FROM_A_KERNEL, len(found.findings), arguments.draw - drawn)
        for finding in chance.sample(found.findings, count):
            drawn += 1
            print(f"{drawn}. {described(subject, finding)}\n", flush=True)
    print(f"{drawn} findings from {read} of {read + len(kernels)} kernels; {failed} broke a rule")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
