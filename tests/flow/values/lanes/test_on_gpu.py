"""Runs one kernel through the PTX table, the SASS table and a GPU, and compares every lane."""

import ctypes
import random
import re

import numpy as np
import pytest
from assembled import assemble, assembled
from exact_lanes import CASES, EDGES, width

from asmscope.core.launch import Buffer, Launch
from asmscope.flow.values.lanes.bind import step_of
from asmscope.flow.values.lanes.step import Step, Sum, names_in, reader
from asmscope.flow.values.lanes.threads import thread_registers
from asmscope.flow.values.lanes.values import constant, lanes, unknown, where
from asmscope.isa.ptx.parser import parse_ptx
from asmscope.simulate.launch import STEP_LIMIT, prepared
from asmscope.simulate.machine import Machine
from asmscope.simulate.memo import Memo
from asmscope.simulate.observer import Observer
from asmscope.simulate.program import Probe

THREADS = 1024
SOURCES = "abcd"
SEQUENCES = [
    "add.cc.u64 r64, a64, b64; addc.u64 r64, c64, d64;",
    "sub.cc.u32 r32, a32, b32; subc.cc.u32 r32, c32, d32; subc.u32 r32, a32, a32;",
    "mad.lo.cc.u32 r32, a32, b32, c32; madc.hi.u32 r32, a32, b32, d32;",
    "add.s16x2 r32, a32, b32; max.s16x2 r32, r32, c32;",
    "lop3.b32 r32, a32, b32, c32, 0x6a;",
    "mov.b64 r64, {a32, b32};",
    "mov.b64 {_, r32}, a64;",
    "setp.ltu.f32 r1, a32, b32;",
    "setp.ge.ftz.f32 r1, a32, b32;",
    "setp.gt.or.s32 _|r1, a32, b32, !c1;",
    *(
        f"shfl.sync.{mode}.b32 r32|r1, a32, b32, {c}, -1;{result}"
        for mode in ("up", "down", "bfly", "idx")
        for c in ("31", "0x1800", "0x181f")
        for result in ("", " selp.b32 r32, 1, 0, r1;")
    ),
    *(f"vote.sync.{mode}.pred r1, a1, -1;" for mode in ("all", "any", "uni")),
    "vote.sync.ballot.b32 r32, !a1, -1;",
    *(f"redux.sync.{mode} r32, a32, -1;" for mode in ("add.s32", "min.s32", "max.u32", "xor.b32")),
    "match.any.sync.b32 r32, a32, -1;",
    "match.all.sync.b64 r32, a64, -1;",
    "elect.sync r32|r1, -1; selp.b32 r32, 7, 9, r1;",
    "activemask.b32 r32;",
    *(f"mov.u32 r32, %lanemask_{name};" for name in ("eq", "lt", "le", "gt", "ge")),
]


def register(name, kind):
    return f"{name}{32 if kind == 'b8' else max(width(kind), 16) if kind != 'pred' else 1}"


def trials():
    """Each trial's code, and the width of its result."""
    for opcode, kinds, _ in CASES:
        # The manual limits a field's place and length to 255.
        names = [
            f"{name}8" if kind == "b8" else register(name, kind)
            for name, kind in zip(f"r{SOURCES}", kinds, strict=False)
        ]
        yield f"{opcode} {', '.join(names)};", int(names[0][1:])
    for code in SEQUENCES:
        last = code.split(";")[-2].replace("|r1,", ",") if "shfl" in code else code.split(";")[-2]
        yield code, next(size for size in (64, 32, 1) if f"r{size}" in last)


def kernel_text(arch="sm_90"):
    lines = [".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 p) {"]
    for name in f"r{SOURCES}":
        lines.append(f".reg .pred {name}1; .reg .b16 {name}16; .reg .b32 {name}8, {name}32;")
        lines.append(f".reg .b64 {name}64;")
    lines.append(".reg .b64 at; ld.param.u64 at, [p]; mov.u32 r32, %tid.x;")
    lines.append("mad.wide.u32 at, r32, 8, at;")
    for row, name in enumerate(SOURCES):
        lines.append(f"ld.global.u64 {name}64, [at+{8 * THREADS * row}];")
        lines.append(f"cvt.u32.u64 {name}32, {name}64; cvt.u16.u64 {name}16, {name}64;")
        lines.append(f"and.b32 {name}8, {name}32, 255; setp.lt.u32 {name}1, {name}8, 128;")
    for row, (code, size) in enumerate(trials(), len(SOURCES)):
        widen = "selp.b64 r64, 1, 0, r1;" if size == 1 else f"cvt.u64.u{size} r64, r{size};"
        lines.append(f"{code} {widen} st.global.u64 [at+{8 * THREADS * row}], r64;")
    text = "\n".join([*lines, "ret; }"])
    return (
        re.sub(r"\.relu|elect[^;]*;", "", text.replace("sm_90", arch).replace("16x2", "32"))
        if arch == "sm_80"
        else text
    )


def inputs():
    rng = random.Random(0)
    picks = (lambda: rng.choice(EDGES), lambda: rng.getrandbits(64), lambda: rng.randrange(70))
    return np.array([[rng.choice(picks)() for _ in range(THREADS)] for _ in SOURCES], np.uint64)


def through_the_table(rows, arch="sm_90"):
    values, pending, stored = thread_registers((THREADS, 1, 1)), list(rows), []
    for instruction in parse_ptx(kernel_text(arch), "trials").functions[0].instructions:
        step = step_of(instruction)
        if "global-load" in instruction.classes:
            values[step.writes[0]] = lanes(pending.pop(0).reshape(-1, 32))
        elif "global-store" in instruction.classes:
            stored.append(values["r64"])
        else:
            values.update(zip(step.writes, step.compute(values, constant(1)), strict=True))
    return stored


def through_the_machine(rows, arch):
    """ptxas makes branches and calls of some trials, so the machine runs its code."""
    stored = {}

    def prepare(action, flow):
        if (access := action.access) and access.space == "global":
            row = access.address.offset // (8 * THREADS)
            if access.writes:
                value = Sum(tuple(zip(access.data, (1, 1 << 32), strict=True)))
                action.probe = Probe(names_in(value), (reader(value),), lambda: row)
            else:
                halves = rows[row].reshape(-1, 32, 1).view(np.uint32).astype(np.uint64)
                words = [lanes(halves[..., at]) for at in range(len(access.data))]
                action.step = Step(action.step.writes, (), lambda *_: words)
                action.access = None

    class Collector(Observer):
        def observe(self, action, path, enabled, endless):
            if probe := action.probe:
                row, value = probe.evaluate(), probe.readers[0](path.values)
                stored[row] = where(enabled.true, value, stored.get(row, unknown()))

    launch = Launch("k", (1, 1, 1), (THREADS, 1, 1), (Buffer(),))
    subject = assembled(kernel_text(arch), arch, launch)
    program, start = prepared(subject.sass_flow, (), launch, prepare, subject.cubin)
    fixed = start.values_in(np.zeros(1, np.uint64))
    Machine(program, start, fixed, Collector(Memo()), STEP_LIMIT, None).run()
    return [stored[row] for row in sorted(stored)]


@pytest.mark.compilers
@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100", "sm_120"])
def test_the_two_tables_agree(arch):
    rows, wrong = inputs(), {}
    results = zip(through_the_table(rows, arch), through_the_machine(rows, arch), strict=True)
    for (code, _), (truth, value) in zip(trials(), results, strict=True):
        if (differ := truth.known & ~(value.known & (value.bits == truth.bits))).any():
            wrong[code] = value.cause or f"{differ.sum()} lanes"
    assert not wrong, "\n".join(f"{code} {how}" for code, how in wrong.items())


def test_only_division_by_zero_leaves_a_trial_unknown():
    results = zip(trials(), through_the_table(inputs()), strict=True)
    assert {code[:3] for (code, _), value in results if not value.known.all()} == {"div", "rem"}


@pytest.mark.gpu
@pytest.mark.parametrize("isa", ["ptx", "sass"])
def test_the_table_agrees_with_the_hardware(isa):
    import torch

    from asmscope.measure.driver import checked, driver

    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("elect.sync needs sm_90")
    rows, codes, cuda = inputs(), [code for code, _ in trials()], driver()
    memory = torch.zeros((len(rows) + len(codes), THREADS), dtype=torch.int64, device="cuda")
    memory[: len(rows)] = torch.from_numpy(rows.view(np.int64))
    arch = "sm_{}{}".format(*torch.cuda.get_device_capability())
    image = assemble(kernel_text(), arch) if isa == "sass" else kernel_text().encode() + b"\0"
    computed = through_the_machine(rows, arch) if isa == "sass" else through_the_table(rows)
    module = checked(cuda.cuModuleLoadData(image))
    function = checked(cuda.cuModuleGetFunction(module, b"k"))
    arguments = ((memory.data_ptr(),), (ctypes.c_void_p,))
    checked(cuda.cuLaunchKernel(function, 1, 1, 1, THREADS, 1, 1, 0, 0, arguments, 0))
    real = memory.cpu().numpy().view(np.uint64)[len(rows) :].reshape(len(codes), -1, 32)
    wrong = {}
    for code, value, truth in zip(codes, computed, real, strict=True):
        if (places := np.flatnonzero(value.known & (value.bits != truth))).size:
            wrong[code] = [f"{each:#x}" for each in (*rows[:, places[0]], truth.flat[places[0]])]
    assert not wrong, "\n".join(f"{code} {example}" for code, example in wrong.items())
