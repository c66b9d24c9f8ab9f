"""Triton kernels whose faults look alike and need different fixes. MENDED applies the fix."""

import triton
import triton.language as tl


@triton.jit
def span(SIZE: tl.constexpr):
    return tl.program_id(0) * SIZE + tl.arange(0, SIZE)


@triton.jit(do_not_specialize=["n"])
def untold(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = span(2048)
    mask = at < (N if MENDED else n)
    tl.store(y + at, tl.load(x + at, mask=mask), mask=mask)


@triton.jit(do_not_specialize=["n"])
def strided(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = span(2048) * (N if MENDED else n)
    tl.store(y + at, tl.load(x + at))


@triton.jit
def rows(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    length = (N + 7) // 8 * 8 if MENDED else n
    at = tl.arange(0, 1024)
    row = tl.program_id(0) * length + at
    tl.store(y + row, tl.load(x + row, mask=at < length), mask=at < length)


@triton.jit
def sliced(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    tl.store(y + span(1024), tl.load(x + span(1024) + (16 if MENDED else 1)))


@triton.jit
def low_halves(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    tl.store(y + span(128), tl.load(x + span(128)).to(tl.int32))


@triton.jit
def small_tile(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    SIZE: tl.constexpr = 1024 if MENDED else 128
    total = tl.zeros((SIZE,), tl.float32)
    for step in range(0, n * 16, SIZE):
        total += tl.load(x + step + span(SIZE))
    tl.store(y + span(SIZE), total)


@triton.jit
def columns(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = tl.arange(0, 512)[:, None] * n + span(32 if MENDED else 1)[None, :]
    tl.store(y + at, tl.load(x + at))


@triton.jit
def reflected(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = span(512)
    column = 47 - tl.abs(47 - tl.abs(at % 50 - 1))
    tl.store(y + at, tl.load(x + at // 50 * 48 + column))


@triton.jit
def reversing(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    tl.store(y + span(1024), tl.load(x + 65535 - span(1024)))


@triton.jit
def narrowing(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    tl.store(y + span(2048), tl.load(x + span(2048)).to(tl.int8))


@triton.jit
def publishing(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    tl.atomic_add(y, 1.0, sem="release")


@triton.jit
def state_update(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    row, column = tl.arange(0, 32)[:, None], tl.arange(0, 512)[None, :]
    state = tl.load(y + row * 512 + column)
    for _ in range(n):
        state += tl.load(x + row) * tl.load(x + 32 + column)
        x += 32
    tl.store(y + row * 512 + column, state)


@triton.jit
def operands(x, n):
    at = tl.arange(0, 64)
    return x + at[:, None] * n + at[None, :], x + at[:, None] + at[None, :] * n


@triton.jit
def result(y, acc):
    tl.store(y + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], acc)


@triton.jit
def integer_dot(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    a, b = operands(x, n)
    acc = tl.zeros((64, 64), tl.int32)
    for step in range(0, n, 64):
        acc = tl.dot(tl.load(a + step), tl.load(b + step), acc, out_dtype=tl.int32)
    result(y, acc)


@triton.jit
def scaled_dot(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    a, b = operands(x, n)
    acc = tl.zeros((64, 64), tl.float32)
    for step in tl.range(0, n, 64, num_stages=3):
        scale = tl.load(y + step + tl.arange(0, 64))  # the scales
        left = tl.load(a + step)  # the tiles
        acc += tl.dot(left, tl.load(b + step)) * scale[None, :]  # the tiles
    result(y, acc)


@triton.jit
def while_dot(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    a, b = operands(x, n)
    acc, step = tl.zeros((64, 64), tl.float32), 0
    if MENDED:
        for each in range(0, n, 64):
            acc = tl.dot(tl.load(a + each), tl.load(b + each), acc)
    else:
        while step < n:
            acc = tl.dot(tl.load(a + step), tl.load(b + step), acc)
            step += 64
    result(y, acc)


@triton.jit
def running_sums(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    a, _ = operands(x, n)
    below = tl.arange(0, 64)[:, None] >= tl.arange(0, 64)[None, :]
    result(y, tl.dot(tl.where(below, 1.0, 0.0), tl.load(a).to(tl.float32)))


@triton.jit
def hungry(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    row = tl.load(x + span(32768)).to(tl.float32)
    row = tl.exp(row - tl.max(row))
    tl.store(y + span(32768), row / tl.sum(row))


@triton.jit
def decayed_dot(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    rows, columns, depth = tl.arange(0, 64), tl.arange(0, 128), tl.arange(0, 32)
    acc = tl.zeros((64, 128), tl.float32)
    for step in tl.range(0, n, 32, num_stages=4):
        at = step + depth
        decay = tl.exp(tl.load(y + at, mask=at < n, other=0.0))
        left = tl.load(x + rows[:, None] + at[None, :] * n) * decay[None, :]
        acc = tl.dot(left.to(tl.float16), tl.load(x + at[:, None] * n + columns[None, :]), acc)
    tl.store(y + rows[:, None] * 128 + columns[None, :], acc)


@triton.jit
def serial(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    total = 0
    for step in tl.static_range(100):
        total += tl.cdiv(tl.load(x + step), 48) * 48
        tl.store(y + step, total)


@triton.jit
def short_groups(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = span(128 if MENDED else 64)[:, None] * (N if MENDED else n) + tl.arange(0, 8)[None, :]
    tl.store(y + at, tl.load(x + at))


@triton.jit
def ragged(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    length, at = tl.load(x).to(tl.int32), span(1024)
    bound = tl.cdiv(length, 16) * 16 if MENDED else length
    tl.store(y + at, tl.where(at < length, tl.load(x + at, mask=at < bound), 0))


@triton.jit
def chosen_column(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = tl.arange(0, 1024) * n + tl.load(x).to(tl.int32)
    tl.store(y + at, tl.load(y + at) * 2)


@triton.jit
def middle_axis(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = span(1024) + (0 if MENDED else tl.program_id(1))
    tl.store(y + at, tl.load(x + at))


@triton.jit
def listed_tensor(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    tensor = tl.load(x.to(tl.pointer_type(tl.int64))).to(tl.pointer_type(tl.float16))
    if MENDED:
        tensor = tl.multiple_of(tensor, 16)
    tl.store(y + span(1024), tl.load(tensor + span(1024)))


@triton.jit
def odd_length(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = span(1024)
    if MENDED and tl.program_id(0) * 1024 + 1024 <= n:
        tl.store(y + at, tl.load(x + at))
    else:
        tl.store(y + at, tl.load(x + at, mask=at < n), mask=at < n)


@triton.jit
def lower_triangle(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, 1024)
    bound = tl.cdiv(row, 16) * 16 if MENDED else row
    kept = tl.load(x + row * n + column, mask=column < bound)
    tl.store(y + row * n + column, tl.where(column < row, kept, 0))


@triton.jit
def packed_rows(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = tl.load(x + tl.program_id(0)).to(tl.int32) + tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at))


@triton.jit
def past_length(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    tl.store(y + n + span(1024), tl.load(x + span(1024)))


@triton.jit
def diagonal(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    tl.store(y + span(128), tl.load(x + span(128) * (1 if MENDED else n + 1)))


@triton.jit
def sliding(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    total = tl.zeros((1024,), tl.float16)
    for start in range(1, n):
        total += tl.load(x + start + span(1024))
    tl.store(y + span(1024), total)


@triton.jit
def swizzled(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = span(256)
    tl.store(y + at % 32 * 8 + at // 32 % 8 + at // 256 * 256, at.to(tl.float16))


@triton.jit(do_not_specialize=["n"])
def packed_and_strided(x, y, n, N: tl.constexpr, MENDED: tl.constexpr):
    at = (tl.load(x + tl.program_id(0)).to(tl.int32) + tl.arange(0, 1024)) * n
    tl.store(y + at, tl.load(x + at))
