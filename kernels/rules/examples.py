"""A slow and a fast kernel for each rule. They are its page's example, its test and its timing.

A rule's source is the file of its name, with the constant SLOW where the two forms differ in it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from asmscope import Case, Cuda, Descriptor, Tensor, Tolerance, Triton, Workload

SIDE = 4096
CLOSE = Tolerance(1e-4, 1e-3)
# The tensors, the reference, its tolerance, and the launch's keywords for the slow and fast forms.
Example = tuple[list[Tensor], str, Tolerance, Callable[[bool], dict]]


def pair(shape, result=None, dtype="float32", **drawn):
    return [Tensor("x", dtype, shape, **drawn), Tensor("y", dtype, result or shape, role="output")]


def weighted_sums(count, threads=256) -> Example:
    rows, width = 64, 2**18
    tensors, factor = pair((rows, width), (width,)), count * (count + 1) // 2
    launch = {"grid": (width // 256,), "block": (threads,), "args": [*tensors, rows, width]}
    return tensors, f"y = x.sum(0) * {factor}", Tolerance(1e-4, 1e-4 * factor), lambda slow: launch


def narrow_access() -> Example:
    n = 2**25
    tensors = pair((n,), dtype="float16")
    launch = {"grid": (n // 1024,), "args": [*tensors, n, n - 1]}
    return tensors, "y = 2 * x", CLOSE, lambda slow: launch


def tiles(reference, rows) -> Example:
    tensors = pair((SIDE, SIDE))
    launch = {"grid": (SIDE // 32, SIDE // 32), "block": (32, rows), "args": [*tensors, SIDE]}
    return tensors, reference, CLOSE, lambda slow: launch


def product(launch, dtype="float16", reference="c = a @ b") -> Example:
    """Square matrices, with K contiguous in both operands."""
    a = Tensor("a", dtype, (SIDE, SIDE), scale=0.1)
    b = Tensor("b", dtype, (SIDE, SIDE), strides=(1, SIDE), scale=0.1)
    c = Tensor("c", "float32", (SIDE, SIDE), role="output")
    usual = {"grid": (SIDE // 128, SIDE // 128), "args": [a, b, c], "constants": {"K": SIDE}}
    tolerance = Tolerance(4e-3, 1e-2)
    return [a, b, c], reference, tolerance, lambda slow: usual | launch(slow, a, b, c)


def described(a, b):
    return [Descriptor(a, (128, 64)), Descriptor(b, (128, 64), transposed=True)]


def loads_not_pipelined(slow, a, b, c):
    return {"options": {"num_stages": 1 if slow else 3}}


def tma_not_used(slow, a, b, c):
    return {"args": [*([a, b] if slow else described(a, b)), c]}


def mma_serialised(slow, a, b, c):
    return {"args": [*described(a, b), c, SIDE], "options": {"num_warps": 8}}


def mma_drained(slow, a, b, c):
    return {"args": [a, b, c, 0.5], "options": {"num_warps": 8}}


def eight_warps(slow, a, b, c):
    return {"options": {"num_warps": 8}}


def atomic_retry_loop() -> Example:
    x = Tensor("x", "int32", (1024, SIDE), high=32)
    y = Tensor("y", "float32", (1024, 32), role="output")
    launch = {"grid": (1024,), "block": (256,), "args": [x, y, SIDE]}
    return [x, y], "y = F.one_hot(x.long(), 32).sum(1)", CLOSE, lambda slow: launch


def elementwise(reference, argument, n=2**21, **drawn) -> Example:
    tensors = pair((n,), **drawn)
    launch = {"grid": (n // 256,), "block": (256,), "args": [*tensors, argument]}
    return tensors, reference, Tolerance() if drawn else CLOSE, lambda slow: launch


def barriers_in_loop() -> Example:
    rows, width = 256, 2**16
    tensors = pair((rows, width), (rows,), scale=0.1)
    launch = {"grid": (rows,), "args": [*tensors, width], "options": {"num_warps": 8}}
    return tensors, "y = x.sum(1)", CLOSE, lambda slow: launch


def layout_change() -> Example:
    x, y = pair((64, 64, 64), (1024, 64, 64))
    w = Tensor("w", "float32", x.shape)
    launch = {"grid": (1024,), "args": [x, w, y, 64], "options": {"num_warps": 8}}
    return [x, w, y], "y = (x + w.mT).sum(0).expand(1024, 64, 64)", CLOSE, lambda slow: launch


def sync_before_epilogue() -> Example:
    side = 1024
    a = Tensor("a", "float16", (side, side), scale=0.1)
    b = Tensor("b", "float16", (side, side), strides=(1, side), scale=0.1)
    c = Tensor("c", "float32", (side, side), role="output")
    launch = {"grid": (side // 32, side // 16), "block": (32, 4), "args": [a, b, c, side, side]}
    return [a, b, c], "c = torch.exp(a @ b)", Tolerance(4e-3), lambda slow: launch


def occupancy_cliff() -> Example:
    rows, width = 1056, 7168
    tensors = pair((rows, width, 4))
    launch = {"grid": (rows,), "block": (128,), "args": [*tensors, width]}
    shared = {True: 114 * 1024, False: 112 * 1024}
    return tensors, "y = x.flip(1)", CLOSE, lambda slow: launch | {"dynamic_shared": shared[slow]}


def small_grid() -> Example:
    n = 2**22
    tensors = pair((n, 4))
    launch = {"block": (256,), "args": [*tensors, n]}
    return tensors, "y = x", CLOSE, lambda slow: launch | {"grid": (16 if slow else 1024,)}


def atomic_ordering() -> Example:
    rows, width = 64, 2**18
    tensors = pair((rows, width), (width,), scale=0.1)
    launch = {"grid": (width // 512,), "args": [*tensors, rows, width]}
    return tensors, "y = x.sum(0)", CLOSE, lambda slow: launch


def aliased_loads() -> Example:
    blocks = 264
    tensors = pair((blocks * 16 * 64, 4))
    launch = {"grid": (blocks,), "block": (64,), "args": tensors}
    return tensors, "y = x", CLOSE, lambda slow: launch


STEPS = "v = x[:, None]\nk = torch.arange(128, device=x.device)\n"
EXAMPLES: dict[str, Callable[[], Example]] = {
    "register-spill": partial(weighted_sums, 48),
    "local-array": partial(weighted_sums, 48),
    "narrow-access": narrow_access,
    "uncoalesced-access": partial(tiles, "y = 2 * x", 32),
    "bank-conflict": partial(tiles, "y = x.T", 8),
    "loads-not-pipelined": partial(product, loads_not_pipelined),
    "tma-not-used": partial(product, tma_not_used),
    "mma-serialised": partial(product, mma_serialised),
    "mma-drained": partial(product, mma_drained, reference="c = a @ b / 2"),
    "matmul-on-fma": partial(product, eight_warps, "float32"),
    "tf32-truncation": partial(product, eight_warps, "float32"),
    "setmaxnreg-dropped": partial(weighted_sums, 200, 384),
    "atomic-retry-loop": atomic_retry_loop,
    "fp64-in-fp32": partial(elementwise, "y = 1 + (x - 1) * 0.99**64", 64),
    "division-64": partial(
        elementwise,
        "y = x" + "\ny = (y * y + 1) % 1000000007" * 8,
        1000000007,
        dtype="int64",
        high=10**9,
    ),
    "ieee-division": partial(elementwise, STEPS + "y = (v.abs() / (v.abs() + k + 1)).sum(1)", 128),
    "runtime-division": partial(
        elementwise,
        "v = x[:, None] + torch.arange(64, device=x.device)\n"
        "y = (v % 10 + v // 10 % 10 + v // 100 % 10 + v // 1000 % 10).sum(1)",
        10,
        dtype="int32",
        high=9000,
    ),
    # Near a half, an fp64 product would round to another whole number.
    "slow-conversion": partial(elementwise, STEPS + "y = (v.float() * k).round().sum(1)", 128),
    "atomic-ordering": atomic_ordering,
    "generic-access": partial(elementwise, "y = x.view(-1, 256).sum(1).repeat_interleave(256)", 1),
    "aliased-loads": aliased_loads,
    "barriers-in-loop": barriers_in_loop,
    "layout-change": layout_change,
    "sync-before-epilogue": sync_before_epilogue,
    "occupancy-cliff": occupancy_cliff,
    "small-grid": small_grid,
    "divergence": partial(
        elementwise,
        STEPS + "even = torch.arange(x.numel(), device=x.device) % 2 == 0\n"
        "y = torch.where(even, (v - k).abs().sum(1), torch.maximum(v, k).sum(1))",
        128,
    ),
}


def case(size: int, *, rule: str = "register-spill") -> Case:
    """Each example has the one size at which its fault shows."""
    if rule not in EXAMPLES or size != 1:
        raise ValueError(f"the shape must be 1, and the rule one of {', '.join(EXAMPLES)}")
    tensors, reference, tolerance, launch_of = EXAMPLES[rule]()
    (source,) = Path(__file__).parent.glob(rule.replace("-", "_") + ".*")
    switched = "SLOW" in source.read_text(encoding="utf-8")

    def call(slow):
        launch = launch_of(slow)
        constants = launch.get("constants", {}) | ({"SLOW": int(slow)} if switched else {})
        kind = Cuda if source.suffix == ".cu" else Triton
        return kind(source=source.name, function="example", **launch | {"constants": constants})

    variants = {"slow": call(True), "fast": call(False)}
    return Case(tensors=tensors, reference=reference, tolerance=tolerance, variants=variants)


workload = Workload(name="rule_examples", case=case, shapes=[(1,)])
