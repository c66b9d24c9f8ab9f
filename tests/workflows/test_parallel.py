"""Work that is spread over processes gives what it gives in one."""

import os
import signal

import pytest

from asmscope.core.errors import InputError, ToolError
from asmscope.workflows import parallel
from asmscope.workflows.apart import each_apart

pytestmark = pytest.mark.compilers  # which means Linux


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "most_workers", lambda: 2)
    with parallel.forking_allowed():
        yield


def halved(number):
    if number % 2:
        raise InputError(f"{number} is odd")
    return number // 2, os.getpid()


@pytest.mark.usefixtures("two_cores")
def test_results_and_failures_come_back_in_order():
    failures = []
    done = each_apart(range(6), halved, str, failures, parallel=True)
    assert {number: half for number, (half, _) in done.items()} == {0: 0, 2: 1, 4: 2}
    assert failures == ["1 is odd", "3 is odd", "5 is odd"]
    assert os.getpid() not in {process for _, process in done.values()}


def test_a_program_that_calls_asmscope_is_never_forked():
    done = each_apart([0, 2], halved, str, [], parallel=True)
    assert {process for _, process in done.values()} == {os.getpid()}


@pytest.mark.usefixtures("two_cores")
def test_a_worker_that_is_killed_is_one_line():
    with pytest.raises(ToolError, match="a worker was killed"):
        each_apart([0, 1], lambda _: os.kill(os.getpid(), signal.SIGKILL), str, [], parallel=True)
