"""Runs compilers in worker processes: one a core, each kept for one file's requests."""

import json
import os
import signal
import subprocess
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from typing import Any

from asmscope.build.toolchain import Compiler
from asmscope.core.cleanup import if_killed, temporary_folder, want_of_room
from asmscope.core.errors import InputError

Message = dict[str, Any]
_Task = tuple[Compiler, str, str]  # with a folder and a source file: all that one worker serves

_TIMEOUT_VARIABLE = "ASMSCOPE_COMPILE_TIMEOUT"
_DEFAULT_TIMEOUT_SECONDS = 600.0


def compile_timeout() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE)
    with suppress(ValueError):
        seconds = float(text or _DEFAULT_TIMEOUT_SECONDS)
        if 0 < seconds < 1e6:
            return seconds
    raise InputError(f"{_TIMEOUT_VARIABLE}={text}: expected a number of seconds")


class _Worker:
    def __init__(self, task: _Task) -> None:
        self.task, compiler = task, task[0]
        self.key = ""
        self.deadline = 0.0
        self._received = bytearray()
        with ExitStack() as held:
            self._scratch = held.enter_context(temporary_folder())
            self._output = self._scratch / "output"
            with self._output.open("ab") as output:
                # A session of its own, so that its assembler can be stopped with it.
                self._process = subprocess.Popen(
                    compiler.command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=output,
                    env=compiler.environment(str(self._scratch)),
                    start_new_session=True,
                )
            held.enter_context(if_killed(self._process.pid))
            self._held = held.pop_all()

    def fileno(self) -> int:
        assert self._process.stdout
        return self._process.stdout.fileno()

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    def send(self, key: str, request: Message, seconds: float) -> None:
        assert self._process.stdin
        self.key, self.deadline = key, time.monotonic() + seconds
        self._output.write_bytes(b"")
        with suppress(BrokenPipeError):  # `receive` will tell how it died
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    def receive(self) -> Message | None:
        """The reply, once all of it has come."""
        chunk = os.read(self.fileno(), 1 << 20)
        self._received += chunk
        if chunk and not chunk.endswith(b"\n"):
            return None
        printed = self._output.read_text("utf-8", "replace")
        if not chunk:
            self._kill()
            status = self._process.returncode
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            last = printed.strip().rpartition("\n")[2][:200]
            reply: Message = {"error": f"the compiler crashed ({how}) {last}".strip()}
        else:
            reply = json.loads(self._received)
            self._received.clear()
        if "error" not in reply:
            return reply
        # Now, while its files are still there. A complaint about the user's code stands as it is.
        blames_user = reply.get("place") or reply.get("bad_workload")
        if not blames_user and (full := want_of_room(f"{reply['error']} {printed}")):
            return {"error": str(full), "no_room": True}
        return {**reply, "printed": printed}

    def _kill(self) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self) -> None:
        self._kill()
        for stream in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(BrokenPipeError):
                stream.close()
        self._held.close()


def run_all(
    jobs: Mapping[str, tuple[Compiler, Message]], under_way: Callable[[], object] = bool
) -> Generator[tuple[str, Message], None, None]:
    """Each job's key and reply, as they come. A crash or a timeout costs only its own job.

    `under_way` is called once the first jobs are out. Close the iterator to stop the workers.
    """
    seconds, cores = compile_timeout(), len(os.sched_getaffinity(0))
    waiting: dict[_Task, deque[str]] = {}
    for key, (compiler, request) in jobs.items():
        waiting.setdefault((compiler, request["folder"], request["source"]), deque()).append(key)
    busy: list[_Worker] = []

    def feed(worker: _Worker) -> None:
        key = waiting[worker.task].popleft()
        worker.send(key, jobs[key][1], seconds)
        busy.append(worker)

    with ExitStack() as started:
        while busy or any(waiting.values()):
            while len(busy) < cores and (task := _next_to_start(waiting, busy)):
                worker = _Worker(task)
                started.callback(worker.close)
                feed(worker)
            under_way()
            under_way = bool
            for worker, reply in _replies(busy, seconds):
                key = worker.key
                busy.remove(worker)
                if worker.alive and waiting[worker.task]:
                    feed(worker)
                else:
                    worker.close()
                yield key, reply


def _next_to_start(waiting: Mapping[_Task, deque[str]], busy: list[_Worker]) -> _Task | None:
    """A task with no worker yet; else the one with the most waiting jobs for each worker.

    A start costs about as much as a job, so a task's last job waits for the worker that it has.
    """
    workers = Counter(worker.task for worker in busy)
    wanting = [task for task, keys in waiting.items() if len(keys) > bool(workers[task])]
    return max(
        wanting, key=lambda t: (not workers[t], len(waiting[t]) / (workers[t] + 1)), default=None
    )


def _replies(busy: list[_Worker], seconds: float) -> list[tuple[_Worker, Message]]:
    timeout = min(worker.deadline for worker in busy) - time.monotonic()
    readable = wait([worker.fileno() for worker in busy], max(timeout, 0))
    ready = [worker for worker in busy if worker.fileno() in readable]
    replies = [(worker, reply) for worker in ready if (reply := worker.receive())]
    for worker in busy:
        if worker not in ready and worker.deadline <= time.monotonic():
            worker.close()
            cause = f"stopped after {seconds:g} s; set {_TIMEOUT_VARIABLE} to wait longer"
            replies.append((worker, {"error": cause, "timeout": True}))
    return replies
