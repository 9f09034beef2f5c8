"""Converted data stays whole, and stays the same for those who are reading it."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

from rankcaffe import Dataset, DataSpec, RankcaffeError, prepare_data
from rankcaffe.data.dataset import PARTS, is_converted
from rankcaffe.data.pinning import pinned
from rankcaffe.data.publish import publish, staging
from support import synthetic
from support.netkit import data, run_python


def files_of(folder):
    found = (path for name in PARTS for path in (folder / name, folder / name / "data.mdb"))
    return {path.relative_to(folder): path.read_bytes() for path in found if path.is_file()}


@pytest.fixture
def versions(tmp_path):
    """Two conversions with different records and parts."""
    synthetic.write_idx(tmp_path / "in", 20, 7)
    return [prepare_data(DataSpec("mnist", "in", validation=n / 2), f"v{n}") for n in (0, 1)]


def replace_stopping_at(step, folder, new, how, monkeypatch):
    """Stop before the step-th renaming. Return whether there was one."""
    steps, rename = itertools.count(), Path.rename

    def stopping(path, target):
        if next(steps) == step:
            if how == "kill":
                shutil.copytree(folder, "as-killed")
            raise OSError(errno.EIO, "failed") if how == "error" else KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", stopping)
        try:
            with staging(folder, PARTS) as stage:
                shutil.copytree(new.folder, stage, dirs_exist_ok=True)
                publish(stage, PARTS)
        except (KeyboardInterrupt, OSError):
            if how == "kill":
                shutil.rmtree(folder, ignore_errors=True)
                Path("as-killed").rename(folder)
            return True
    return False


@pytest.mark.parametrize("how", ["ctrl-c", "error", "kill"])
@pytest.mark.parametrize(("old", "new"), [(0, 1), (1, 0), (None, 1)])
def test_one_whole_copy_stays_wherever_a_replacement_stops(versions, monkeypatch, how, old, new):
    for step in itertools.count():
        folder = Path(f"out{step}")
        if old is not None:
            shutil.copytree(versions[old].folder, folder)
        before = files_of(folder)
        if not replace_stopping_at(step, folder, versions[new], how, monkeypatch):
            break
        if how == "kill":
            assert is_converted(folder) == (old is not None)
        assert files_of(folder) == before
    assert step > 5
    assert files_of(folder) == files_of(versions[new].folder)


@pytest.mark.parametrize("other_disk", [False, True])
@pytest.mark.parametrize("at", [None, Path("run/.data")])
def test_pinned_data_outlives_its_folder(versions, monkeypatch, other_disk, at):
    def refuse(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    if other_disk:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    Path("run/.data/train_lmdb").mkdir(parents=True)
    Path("run/.data/train_lmdb/data.mdb").symlink_to("left by a killed run")
    dataset = versions[1]
    before, labels = files_of(dataset.folder), synthetic.read_lmdb(dataset.lmdb("validation"))[1]
    with pinned(dataset, at) as held:
        prepare_data(DataSpec("mnist", "in"), dataset.folder)
        assert files_of(held.folder) == before
        assert Dataset.open(held.folder) == held
        net = f"caffe.Net.from_string({data(held.lmdb('validation'), 10)!r}, caffe.TEST)"
        child = run_python(f"import caffe; print({net}.forward()['label'].astype(int))")
        assert child.stdout.strip() == str(labels), child.stderr
    assert not held.folder.exists()
    with pytest.raises(RankcaffeError, match="has been replaced"), pinned(dataset, at):
        pass
