"""Does a sweep's runs in worker processes, so that a crash or a hang costs one run.

A Dask worker starts the same processes, which is why both give the same table.
"""

import atexit
import json
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from ...hal.process import start_child, take_input, take_output

if TYPE_CHECKING:
    from ..running.result import Result

Row = dict[str, Any]
Tables = Callable[[int], dict[str, Any]]  # a row's scenario

_TAKEN = "taken\n"  # a worker is up, and has the run: its time counts from here
_CONNECTING = 10  # s


class Worker:
    def __init__(self) -> None:
        self._process = start_child(__name__, "_work")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, tables: dict[str, Any], timeout: float) -> Row:
        process, answer, late = self._process, b"", threading.Event()
        assert process.stdin and process.stdout
        timer = threading.Timer(timeout, lambda: (late.set(), process.kill()))
        with suppress(OSError):
            process.stdin.write(json.dumps(tables).encode() + b"\n")
            process.stdin.flush()
            process.stdout.readline()
            timer.start()
            answer = process.stdout.readline()
        timer.cancel()
        if answer.endswith(b"\n") and not late.is_set():
            return json.loads(answer)
        self.close()
        if late.is_set():
            return failure("timeout", f"it did not end in {timeout:g} s")
        return failure("crash", f"its process ended with status {process.returncode}")

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:
            pass


class Pool:
    """Has a worker for each thread that is inside `run`."""

    def __init__(self) -> None:
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._workers: set[Worker] = set()
        self._closed = False

    def run(self, tables: dict[str, Any], timeout: float) -> Row:
        row = self._attempt(tables, timeout)
        if row["stop_reason"] == "crash" and not self._closed:  # perhaps killed from outside
            row = self._attempt(tables, timeout)
        return row

    def close(self) -> None:
        self._closed = True
        for worker in list(self._workers):
            worker.kill()
        while not self._idle.empty():
            self._idle.get().close()

    def _attempt(self, tables: dict[str, Any], timeout: float) -> Row:
        try:
            worker = self._idle.get_nowait()
        except Empty:
            self._workers.add(worker := Worker())
        if self._closed:
            worker.kill()
        row = worker.run(tables, timeout)
        if worker.alive:
            self._idle.put(worker)
        else:
            self._workers.discard(worker)
        return row


def cores() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def on_cores(
    rows: Iterable[int], tables: Tables, timeout: float, jobs: int
) -> Generator[tuple[int, Row]]:
    pool, threads = Pool(), ThreadPoolExecutor(jobs)
    try:
        futures = {threads.submit(lambda i: pool.run(tables(i), timeout), i): i for i in rows}
        ended: SimpleQueue[Future[Row]] = SimpleQueue()
        for future in futures:
            future.add_done_callback(ended.put)
        while futures:
            with suppress(Empty):  # an endless wait would miss a Ctrl-C that came just before it
                yield futures.pop(future := ended.get(timeout=0.2)), future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.close()


def on_dask(
    rows: Iterable[int], tables: Tables, timeout: float, cluster: Any
) -> Generator[tuple[int, Row]]:
    """`cluster` is a `distributed.Client`, a cluster, or a scheduler's address."""
    import distributed

    with ExitStack() as stack:
        client = cluster
        if not isinstance(cluster, distributed.Client):
            client = distributed.Client(cluster, timeout=_CONNECTING, set_as_default=False)
            stack.callback(client.close)
        pending = {client.submit(_on_node, tables(i), timeout, pure=False): i for i in rows}
        stack.callback(lambda: client.cancel(list(pending)))
        for future in distributed.as_completed(list(pending), loop=client.loop):
            try:
                row = future.result()
            except distributed.KilledWorker:
                row = failure("crash", "several Dask workers died with it")
            except Exception as error:  # the run is not to blame, so it stays to be done
                raise OSError(f"the Dask cluster failed: {error!r}") from error
            yield pending.pop(future), row


def _on_node(tables: dict[str, Any], timeout: float) -> Row:
    return _node_pool().run(tables, timeout)


@cache
def _node_pool() -> Pool:
    atexit.register((pool := Pool()).close)
    return pool


def failure(reason: str, message: str) -> Row:
    return {"passed": False, "stop_reason": reason, "message": message}


def measure(result: Result) -> Row:
    """No time is among the figures, so that they repeat exactly."""
    from ..report.measures import Measures
    from ..report.windows import Window

    summary, scenario, times = result.summary, result.scenario, result.samples["time"]
    whole = Measures(scenario)
    late = Measures(scenario, Window(times[len(times) // 2] if len(times) else 0))
    for chunk in result.chunks():
        whole.add(chunk)
        late.add(chunk)
    done = summary["stop_reason"] == "done"
    row = {
        "passed": result.passed,
        "stop_reason": summary["stop_reason"],
        "message": "; ".join(summary["failed_requirements"]) if done else summary["message"],
        "samples": summary["samples"],
    }
    for name, figures in late.result()["outputs"].items():
        row[f"{name}_error"] = summary["mean_abs_error"][name]
        row[f"{name}_late_error"] = figures["mean_abs_error"]
    row |= {f"{name}_travel": each for name, each in whole.result()["travel"].items()}
    if outside := summary["outside_data"]:
        row["outside_data"] = outside["share"]
    return row


def _work() -> None:
    jobs, answers = take_input(), take_output()  # a run that hangs does not outlive its sweep
    from threadpoolctl import threadpool_limits

    from ..running.runner import run
    from ..scenario import from_tables

    threadpool_limits(1)  # each core has its own worker
    for line in jobs:
        answers.write(_TAKEN)
        try:
            row = measure(run(from_tables(json.loads(line)), fast=True))
        except (Exception, SystemExit) as error:
            row = failure("exception", f"{type(error).__name__}: {error}")
        print(json.dumps(row), file=answers)
