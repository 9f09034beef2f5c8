"""Spread the trials on one machine over its GPUs, whichever processes run them."""

import errno
import itertools
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import caffe

from rankcaffe.devices import device_name, find_gpus
from rankcaffe.files import short_hash


def gpus_for_trials(device: str) -> list[int]:
    """A device that names no GPU by number stands for all of them."""
    is_open = device.lower() in ("auto", "gpu", "cuda") and caffe.gpu_count()
    return find_gpus("gpu:all" if is_open else device)


@contextmanager
def least_used(gpus: list[int]) -> Iterator[str]:
    """Hold a place on a GPU, and yield its name. No GPU gets a second trial before all have one."""
    if not gpus:
        yield "cpu"
        return
    # An abstract socket's name is a lock of the whole machine that leaves no file behind.
    with socket.socket(socket.AF_UNIX) as lock:
        places = ((gpu, turn) for turn in itertools.count() for gpu in gpus)
        yield device_name([next(gpu for gpu, turn in places if _takes(lock, gpu, turn))])


def _takes(lock: socket.socket, gpu: int, turn: int) -> bool:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    # Slurm may number each job's GPUs from 0.
    card = [os.environ.get("SLURM_JOB_ID"), visible.split(",")[gpu] if visible else str(gpu)]
    try:
        lock.bind(f"\0rankcaffe-gpu-{short_hash(card)}-{turn}")
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
