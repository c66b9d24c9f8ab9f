import triton
import triton.language as tl


@triton.jit
def scaled_matmul(a, b, a_scale, b_scale, c, K, N, TILE_M: tl.constexpr, TILE_N: tl.constexpr):
    m = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)
    n = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)
    k, groups = tl.arange(0, 128), K // 128
    acc = tl.zeros((TILE_M, TILE_N), tl.float32)
    for group in range(groups):
        left = tl.load(a + m[:, None] * K + group * 128 + k[None, :])
        right = tl.load(b + n[None, :] * K + group * 128 + k[:, None])
        of_rows = tl.load(a_scale + m * groups + group)
        of_columns = tl.load(b_scale + n // 128 * groups + group)
        acc += tl.dot(left, right) * of_rows[:, None] * of_columns[None, :]
    tl.store(c + m[:, None] * N + n[None, :], acc.to(tl.bfloat16))
