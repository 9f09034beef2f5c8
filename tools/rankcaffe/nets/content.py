"""What a job trains, apart from seed, paths and device: as a digest, and setting by setting."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from caffe.proto.caffe_pb2 import TEST, DataParameter, ImageDataParameter, WindowDataParameter
from google.protobuf import text_format
from google.protobuf.message import Message

from rankcaffe.files import file_digest
from rankcaffe.nets import paths, surgery
from rankcaffe.nets.job import Job

Settings = dict[tuple[str, str], str]  # By layer, or "solver", and field.

_INCIDENTAL = (
    *("random_seed", "solver_mode", "device_id", "layer_wise_reduce", "display", "debug_info"),
    *("snapshot", "snapshot_prefix", "snapshot_format", "snapshot_diff", "snapshot_after_train"),
    *("average_loss", "test_initialization", "test_compute_loss"),
)
_WIRING = ("bottom", "top")


def essence(job: Job, solvers: int) -> Job:
    """Return the job less what does not bear on its results. Files are named by their content."""
    job = paths.with_model_files(job, _content_name)
    job.net.ClearField("name")
    surgery.clear(job.solver, *_INCIDENTAL)
    train, test = job.train_net(), job.test_net()
    for fields in paths.sources(train):
        fields.batch_size *= solvers
    tested = paths.sources(test) if test else []
    if tested and all(isinstance(fields, DataParameter) for fields in tested):
        job.solver.test_iter[0] = 1  # Every record is scored, whatever the batches are.
        for fields in tested:
            fields.ClearField("batch_size")
    for fields in (*paths.sources(train), *tested):
        fields.ClearField("source")
        if isinstance(fields, ImageDataParameter | WindowDataParameter):
            fields.ClearField("root_folder")
    return job.edited(lambda net: net.CopyFrom(train), lambda net: net.CopyFrom(test or train))


def _content_name(name: str) -> str:
    return file_digest(Path(name))[:16] if Path(name).is_file() else Path(name).name


def digest(job: Job, solvers: int) -> str:
    job, summed = essence(job, solvers), hashlib.sha256()
    for message in (job.train_net(), job.test_net(), job.solver):
        content = message.SerializeToString(deterministic=True) if message else b""
        summed.update(hashlib.sha256(content).digest())
    return summed.hexdigest()


def settings(job: Job) -> Settings:
    found = {("solver", field): value for field, value in _fields(job.solver)}
    for layer in job.net.layer:
        twins = sum(layer.name == other.name for other in job.net.layer) > 1
        in_test = twins and layer.include and layer.include[0].phase == TEST
        owner = f"{layer.name} (test)" if in_test else layer.name
        found |= {(owner, field): value for field, value in _fields(layer) if field != "name"}
    return found


def _fields(message: Message, prefix: str = "") -> Iterator[tuple[str, str]]:
    for field, value in message.ListFields():
        name = prefix + field.name
        values: list[Any] = (
            [value] if isinstance(value, str | bytes | int | float | Message) else list(value)
        )
        if field.name == "include":
            continue
        if field.message_type is None:
            texts = []
            for each in values:
                out = text_format.TextWriter(as_utf8=True)
                text_format.PrintFieldValue(field, each, out, as_utf8=True)
                texts.append(out.getvalue().strip('"'))
            yield name, " ".join(texts)
            continue
        for at, part in enumerate(values):
            # A layer's own group goes without saying: `pool`, not `pooling_param.pool`.
            inner = name if len(values) == 1 else f"{name}[{at}]"
            yield from _fields(part, "" if name.endswith("_param") else f"{inner}.")


def describe_changes(before: Settings, after: Settings) -> list[str]:
    """Return a line for each layer that differs, and one for the solver."""
    lines = []
    for owner in dict.fromkeys(owner for owner, _ in (*after, *before)):
        old, new = (_own(each, owner) for each in (before, after))
        if not new:
            lines.append(f"{owner}: removed")
        elif words := [
            _change(field, old.get(field), new.get(field))
            for field in {**new, **old}
            if old.get(field) != new.get(field) and field not in _WIRING
        ]:
            lines.append(f"{owner}: {'' if old else 'added, '}{', '.join(words)}")
    return lines


def _own(all_settings: Settings, owner: str) -> dict[str, str]:
    return {field: value for (name, field), value in all_settings.items() if name == owner}


def _change(field: str, old: str | None, new: str | None) -> str:
    if new is None:
        return f"no {field}"
    return f"{field} {new}" + (f" (was {old})" if old else "")


def tell_apart(jobs: Mapping[int, Settings]) -> dict[int, str]:
    """Describe each job by as few of its settings as set it apart from the others."""
    keys = list(dict.fromkeys(itertools.chain.from_iterable(jobs.values())))
    keys.sort(key=lambda key: key[1] in _WIRING)
    chosen: list[tuple[str, str]] = []

    def distinct(among: list[tuple[str, str]]) -> int:
        return len({tuple(map(each.get, among)) for each in jobs.values()})

    for key in keys:
        if distinct([*chosen, key]) > distinct(chosen):
            chosen.append(key)
    varying = [key for key in keys if key[1] not in _WIRING and distinct([key]) > 1]
    # A short list is given whole, so that no difference passes for the only one.
    shown = varying if len(varying) <= 3 and set(chosen) <= set(varying) else chosen
    more = len(set(varying) - set(shown))
    ending = f" and {more} more" if more else ""
    return {
        name: ", ".join(_setting(key, each) for key in shown) + ending
        for name, each in jobs.items()
    }


def _setting(key: tuple[str, str], among: Settings) -> str:
    owner, field = key
    name = field if owner == "solver" else f"{owner} {field}"
    return f"{name} {among[key]}" if key in among else f"no {owner if field == 'type' else name}"
