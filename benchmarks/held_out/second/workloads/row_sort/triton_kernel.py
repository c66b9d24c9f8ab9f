import triton
import triton.language as tl


@triton.jit
def row_sort(x, y, ROWS: tl.constexpr, W: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    at = row[:, None] * W + tl.arange(0, W)
    tl.store(y + at, tl.sort(tl.load(x + at), descending=True))
