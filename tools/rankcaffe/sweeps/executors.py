"""Where trials run."""

import socket
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from typing import Any, Protocol

import caffe

from rankcaffe.devices import cpu_fallback_remark
from rankcaffe.errors import RankcaffeError
from rankcaffe.sweeps.gpu_sharing import gpus_for_trials, least_used
from rankcaffe.sweeps.interruptions import Interruptions, record_start
from rankcaffe.sweeps.trial import KILLED_FROM_OUTSIDE, Trial, run_trial
from rankcaffe.terminal import note_once

Outcomes = Generator[tuple[Trial, str], None, None]
_CONNECT_SECONDS = 10


class Executor(Protocol):
    def run(self, trials: Sequence[Trial]) -> Outcomes:
        """Yield each trial as it ends, with the cause if it failed."""


class LocalExecutor:
    """Processes on this machine. They take turns on the GPUs, or share the cores."""

    def __init__(self, device: str, jobs: int | None) -> None:
        if jobs is not None and jobs < 1:
            raise RankcaffeError(f"jobs must be 1 or more, not {jobs}")
        self._gpus = gpus_for_trials(device)
        self.jobs = jobs or len(self._gpus) or 1

    def run(self, trials: Sequence[Trial]) -> Outcomes:
        threads, stop = max(1, caffe.threads() // self.jobs), threading.Event()

        def run_here(trial: Trial) -> tuple[Trial, str]:
            with least_used(self._gpus) as device:
                return trial, run_trial(trial, device, threads, stop)

        pool = ThreadPoolExecutor(self.jobs)
        try:
            for future in as_completed([pool.submit(run_here, each) for each in trials]):
                yield future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stop.set()
            pool.shutdown()


class DaskExecutor:
    """The workers of a Dask cluster, which must see the sweep's folder at the same path."""

    def __init__(self, device: str, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise RankcaffeError("--scheduler needs Dask: pip install distributed") from error
        self._dask, self._device, self._address = distributed, device, address

    def run(self, trials: Sequence[Trial]) -> Outcomes:
        try:
            client = self._dask.Client(
                self._address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise RankcaffeError(f"no Dask scheduler at {self._address}: {error}") from error
        topic = f"rankcaffe-{client.id}"
        with client, closing(Interruptions([trial.folder for trial in trials])) as interruptions:
            client.subscribe_topic(topic, lambda event: note_once(event[1]))
            orders, running = {}, self._dask.as_completed(loop=client.loop)

            def submit(order: int) -> None:
                arguments = (trials[order], self._device, topic)
                future = client.submit(_run_on_worker, *arguments, pure=False, priority=-order)
                orders[future] = order
                running.add(future)

            for order in range(len(trials)):
                submit(order)
            for future in running:
                order = orders.pop(future)
                failure, was_interrupted = self._outcome(future)
                if not was_interrupted:
                    yield trials[order], failure
                elif interruptions.should_give_up(trials[order].folder):
                    yield trials[order], f"{failure}, again and again with no new checkpoint"
                else:
                    submit(order)

    def _outcome(self, future: Any) -> tuple[str, bool]:
        try:
            if future.status in ("error", "cancelled"):
                future.result()
        except self._dask.KilledWorker:
            return "its worker died", True
        except _TrialFailed as error:
            # A time limit signals the trial too, and its worker may live long enough to say so.
            return str(error), str(error) in KILLED_FROM_OUTSIDE
        except Exception as error:  # Whatever else a worker raised.
            return f"{type(error).__name__}: {error}", False
        finally:
            future.release()
        return "", False


class _TrialFailed(Exception):
    """The scheduler keeps an exception. A returned value would be lost with its worker."""


def _run_on_worker(trial: Trial, device: str, topic: str) -> None:
    from distributed import get_worker

    record_start(trial.folder)
    if device.lower() == "auto" and (remark := cpu_fallback_remark()):
        get_worker().log_event(topic, f"{socket.gethostname()}: {remark}")
    with least_used(gpus_for_trials(device)) as chosen:
        if failure := run_trial(trial, chosen):
            raise _TrialFailed(failure)
