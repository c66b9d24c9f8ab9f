import triton
import triton.language as tl


@triton.jit
def adamw(weight, gradient, mean, square, new_weight, new_mean, new_square, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    g = tl.load(gradient + at, inside).to(tl.float32)
    m = 0.9 * tl.load(mean + at, inside) + 0.1 * g
    v = 0.99 * tl.load(square + at, inside) + 0.01 * g * g
    w = 0.999 * tl.load(weight + at, inside) - 0.01 * m / (tl.sqrt(v) + 1e-6)
    tl.store(new_weight + at, w, inside)
    tl.store(new_mean + at, m, inside)
    tl.store(new_square + at, v, inside)
