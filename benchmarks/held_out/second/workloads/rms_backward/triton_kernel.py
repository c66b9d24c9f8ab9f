import triton
import triton.language as tl


@triton.jit
def rms_backward(x, weight, dy, dx, partial_dw, rows, W, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < W
    scale = tl.load(weight + column, inside, 0.0).to(tl.float32)
    dw = tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0) * rows, (tl.program_id(0) + 1) * rows):
        value = tl.load(x + row * W + column, inside, 0.0).to(tl.float32)
        upstream = tl.load(dy + row * W + column, inside, 0.0).to(tl.float32)
        inverse = tl.rsqrt(tl.sum(value * value) / W + 1e-6)
        normed, scaled = value * inverse, upstream * scale
        result = inverse * (scaled - normed * (tl.sum(scaled * normed) / W))
        tl.store(dx + row * W + column, result.to(tl.bfloat16), inside)
        dw += upstream * normed
    tl.store(partial_dw + tl.program_id(0) * W + column, dw, inside)
