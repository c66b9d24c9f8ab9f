"""What only a GPU can show. The workloads in probes/ need sm_90 or later."""

import threading
from dataclasses import replace
from importlib import resources
from pathlib import Path

import pytest

from asmscope import InputError
from asmscope.analysis.timing.timings import summarise_records
from asmscope.core.selection import Selection
from asmscope.measure.driver import local_arch
from asmscope.measure.method import Method
from asmscope.workflows.bench import Cases, build_for, read_cases, requests_of, time_variants
from asmscope.workflows.torch_function import torch_function

pytestmark = [pytest.mark.gpu, pytest.mark.compilers]

PROBES = Path(__file__).with_name("probes")


def built(workload, **cases):
    bundle = build_for(requests_of(str(workload), Cases(**cases)), local_arch())
    assert not bundle.failures
    return bundle.variants


def timed(variants, **method):
    records = [record for _, record in time_variants(variants, Method(runs=30, **method))]
    timings = summarise_records(records)
    for t in timings:
        print(t.variant, t.shape, t.status, t.median_us, t.end_to_end_us, t.reason, t.no_end_to_end)
    return timings


def test_every_way_to_launch_is_right_and_has_its_launch_cost_apart():
    descriptors = built(PROBES / "descriptors.py", vary=["transposed=on"])
    timings = timed([*built(PROBES / "sound.py"), *descriptors])
    assert {timing.status for timing in timings} == {"ok"}
    assert {timing.variant for timing in timings if timing.host_bound} == {"torch_waiting"}
    # Triton's launcher is timed only when it builds the very code hash that asmscope built.
    assert [timing.no_end_to_end for timing in timings] == [None] * len(timings)
    small = {timing.variant: timing for timing in timings if timing.shape == {"n": 1004}}
    assert small["triton"].launcher.startswith("triton")
    assert small["triton"].launch_overhead_us > 2
    assert small["two_launches"].median_us > small["cuda"].median_us


def test_a_slow_caller_does_not_lengthen_the_time_on_the_device():
    import statistics
    import time

    import torch

    from asmscope.measure.timer import Timed, Timer

    x = torch.zeros(1000, device="cuda")
    for cache in ("flushed", "warm"):
        quick, slow = Timed(lambda: x.add_(1)), Timed(lambda: (time.sleep(5e-4), x.add_(1)))
        list(Timer(Method(runs=30, cache=cache)).interleave([quick, slow], lambda: None))
        assert not slow.host_bound
        assert statistics.median(slow.samples_ns) < 1.3 * statistics.median(quick.samples_ns)


def test_a_kernel_that_goes_wrong_costs_only_its_own_row():
    rows = {t.variant: t for t in timed(built(PROBES / "faulty.py"), timeout=2, end_to_end=False)}
    assert {name: row.status for name, row in rows.items()} == {
        **dict.fromkeys(("first", "last"), "ok"),
        **dict.fromkeys(("adds_two", "skips_one", "spoils_input", "overruns"), "wrong"),
        **dict.fromkeys(("too_much_shared", "bad_formula"), "failed"),
        **dict.fromkeys(("traps", "traps_later"), "fault"),
        "stalls": "hang",
    }
    assert [name for name, row in rows.items() if row.median_us] == ["first", "last"]


def test_the_tolerance_passes_tf32_and_fails_a_dropped_k_step_and_a_missing_exp():
    right = built("gemm_exp:triton")
    plain = built("gemm_exp:triton", selection=Selection(settings={"exp": False}))
    no_exp = [
        replace(good, name="no_exp", kernels=bad.kernels)
        for good, bad in zip(right, plain, strict=True)
    ]
    short = []
    for variant in right:
        (kernel,) = variant.kernels
        a, b, c, m, n, k, *rest = kernel.launch.args
        assert (c.tensor, k) == ("c", variant.problem.shape["K"])
        launch = replace(kernel.launch, args=(a, b, c, m, n, k - 32, *rest))
        short.append(replace(variant, name="short", kernels=(replace(kernel, launch=launch),)))
    timings = timed([*right, *no_exp, *short], end_to_end=False)
    statuses = {(timing.variant, timing.status) for timing in timings}
    assert statuses == {("triton", "ok"), ("no_exp", "wrong"), ("short", "wrong")}


@pytest.mark.parametrize("variant", ["cuda", "triton", "two_launches", "torch"])
def test_a_variant_can_be_called_from_pytorch_on_the_current_stream(variant):
    import torch

    add_one = torch_function(f"{PROBES / 'sound.py'}:{variant}", (1004,))
    x = torch.zeros(1004, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)  # a launch on any other stream would run before the fill
        x.fill_(4)
        y = add_one(x)
    torch.cuda.synchronize()
    assert torch.equal(y, x + 1)

    thread = threading.Thread(target=add_one, args=[x * 2], kwargs={"y": y})
    thread.start()
    thread.join()
    assert torch.equal(y, x * 2 + 1)
    for bad in (x.cpu(), x.half(), x[:-4], torch.zeros(1005, device="cuda")[1:]):
        with pytest.raises(InputError, match=": x "):
            add_one(bad)


def test_zeroing_counts_in_the_time():
    import torch

    from asmscope.measure.timer import Timed, Timer

    x, scratch = torch.zeros(4, device="cuda"), torch.ones(1 << 26, device="cuda")
    bare, zeroing = Timed(lambda: x.add_(1)), Timed(lambda: x.add_(1), [scratch])
    list(Timer(Method(runs=5)).interleave([bare, zeroing], lambda: None))
    assert min(zeroing.samples_ns) > 3 * min(bare.samples_ns)


def test_a_counter_that_is_zeroed_once_serves_every_stream_and_a_graph():
    import torch

    split = torch_function("gemm_exp:tuned", (64, 4096, 64), {"split": 8, "dtype": "float16"})
    a, b = (torch.randn(size, device="cuda").half() / 10 for size in ((64, 4096), (4096, 64)))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [split(a, b)]
    for stream in [torch.cuda.Stream(), torch.cuda.Stream()] * 3:
        with torch.cuda.stream(stream):
            results.append(split(a, b))
    graph.replay()
    torch.cuda.synchronize()
    for result in results:
        torch.testing.assert_close(result.float(), (a.float() @ b.float()).exp(), rtol=0.01, atol=0)


@pytest.mark.parametrize("b_layout", ["row", "column"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_each_kind_of_persistent_plan_is_right_where_tiles_hang_over(dtype, b_layout):
    if local_arch() != "sm_90":
        pytest.skip("the kernel is for Hopper")
    plans = ["plan=16x64,144x192/a,112x256/b,96x128/3,32x64/8", "exp=off"]
    selection = Selection(settings={"dtype": dtype, "b_layout": b_layout})
    shapes = ["2051x264x2600", "3x8x8"]
    variants = built("gemm_exp:tuned", shapes=shapes, selection=selection, vary=plans)
    records = [record for _, record in time_variants(variants, Method(runs=6, end_to_end=False))]
    assert [record.status for record in records] == ["ok"] * 14


def test_a_function_follows_tensors_that_move():
    import torch

    function = torch_function("gemm_exp:tuned", (80, 264, 72), {"dtype": "float16"})
    sizes = (80, 264), (264, 72)
    pairs = [[torch.randn(size, device="cuda").half() / 10 for size in sizes] for _ in range(3)]
    for (a, b), c in [(pair, function(*pair)) for pair in pairs * 2]:
        torch.testing.assert_close(c.float(), (a.float() @ b.float()).exp(), rtol=0.01, atol=0)


def test_a_dumps_cutile_kernel_can_be_called_from_pytorch():
    import torch

    dump = resources.files("asmscope.dumps") / f"gemm_exp-{local_arch()}"
    if not dump.is_dir():
        pytest.skip("no shipped dump is for this GPU")
    assert read_cases(f"{dump}:cutile", Cases()).variants
    a, b = torch.randn(2, 512, 512, device="cuda") * 0.1
    c = torch_function(f"{dump}:cutile", (512, 512, 512))(a, b=b)
    torch.testing.assert_close(c.double(), torch.exp(a.double() @ b.double()), rtol=3e-3, atol=0)


def test_cooperative_and_dependent_launches_reach_the_driver():
    variant = built(f"{PROBES / 'sound.py'}:triton")[0]
    (kernel,) = variant.kernels

    def launched(name, **changes):
        changed = replace(kernel, launch=replace(kernel.launch, **changes))
        return replace(variant, name=name, kernels=(changed,))

    variants = [
        launched("cooperative", cooperative=True),
        launched("programmatic", programmatic=True),
        launched("not_all_resident", cooperative=True, grid=(1 << 20, 1, 1)),
    ]
    rows = {timing.variant: timing for timing in timed(variants, end_to_end=False)}
    assert rows["cooperative"].status == rows["programmatic"].status == "ok"
    assert "COOPERATIVE_LAUNCH_TOO_LARGE" in rows["not_all_resident"].reason
