import cuda.tile as ct


@ct.kernel
def fused_mlp(
    x, up, down, y, ROWS: ct.Constant[int], HIDDEN: ct.Constant[int], D: ct.Constant[int]
):
    rows = ct.load(x, (ct.bid(0), 0), (ROWS, D))
    result = ct.astype(rows, ct.float32)
    for step in range(ct.cdiv(up.shape[1], HIDDEN)):
        zeros = ct.zeros((ROWS, HIDDEN), dtype=ct.float32)
        hidden = ct.maximum(ct.mma(rows, ct.load(up, (0, step), (D, HIDDEN)), zeros), 0.0)
        hidden = ct.astype(hidden * hidden, ct.float16)
        result = ct.mma(hidden, ct.load(down, (step, 0), (HIDDEN, D)), result)
    ct.store(y, (ct.bid(0), 0), ct.astype(result, ct.float16))
