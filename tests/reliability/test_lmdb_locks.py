"""An LMDB is read wherever its lock cannot be had, and never wrongly while it is written."""

import fcntl
import shlex
import shutil
import subprocess

import caffe
import lmdb
import numpy as np
import pytest

from support.netkit import BIN, data, images_lmdb, net, record, run_python, write_lmdb

LABELS = "[0. 1. 2. 0.]\n"


def reading(source):
    built = f"caffe.Net.from_string({data(source)!r}, caffe.TRAIN)"
    return f"import caffe; print({built}.forward()['label'])"


def test_a_database_without_a_lock_gets_none(tmp_path):
    (images_lmdb(tmp_path / "db") / "lock.mdb").unlink()
    assert net(data(tmp_path / "db")).forward()["label"].tolist() == [0, 1, 2, 0]
    assert [path.name for path in (tmp_path / "db").iterdir()] == ["data.mdb"]


def test_a_reader_in_another_container_has_our_process_number(tmp_path):
    source = images_lmdb(tmp_path / "db")
    with lmdb.open(str(source)), (source / "lock.mdb").open("r+b") as lock:
        # A reader claims the byte at its process number.
        fcntl.lockf(lock, fcntl.LOCK_EX, 1 << 22, 1)
        done = run_python(reading(source))
    assert done.stdout == LABELS, done.stderr


@pytest.mark.parametrize("lock", ["true", "touch disk/lock.mdb", "truncate -s 8192 disk/lock.mdb"])
def test_a_disk_that_has_filled_since(tmp_path, lock):
    def on_a_small_disk(script):
        command = [
            "unshare",
            "-Urm",
            "sh",
            "-c",
            f"mount -t tmpfs -o size=1m none disk && {script}",
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    images_lmdb(tmp_path / "db")
    (tmp_path / "disk").mkdir()
    if not shutil.which("unshare") or on_a_small_disk("true").returncode:
        pytest.skip("this user cannot mount a disk of its own")
    read = shlex.join([str(BIN / "python"), "-c", reading("disk")])
    done = on_a_small_disk(f"cp db/data.mdb disk; {lock}; cat /dev/zero > disk/filler; {read}")
    assert "No space left" in done.stderr
    assert done.stdout == LABELS, done.stderr


@pytest.mark.parametrize("has_lock", [True, False])
def test_a_writer_never_changes_what_a_reader_gets(tmp_path, has_lock):
    source = write_lmdb(tmp_path / "db", (record(np.ones((1, 9, 9)), n) for n in range(100)))
    if not has_lock:
        (source / "lock.mdb").unlink()
    reader = net(data(source))
    rewriting = run_python(
        "import lmdb\n"
        f"database = lmdb.open({str(source)!r}, sync=False)\n"
        "for _ in range(9):\n"
        "    with database.begin(write=True) as writer:\n"
        f"        for n in range(100): writer.put(b'%08d' % n, {record(np.ones((1, 9, 9)), 7)!r})"
    )
    assert rewriting.returncode == 0, rewriting.stderr
    labels = []

    def read_all():
        for _ in range(25):
            labels.extend(reader.forward()["label"].tolist())

    if has_lock:
        read_all()
    else:
        with pytest.raises(caffe.Error, match="db was written to while it was being read"):
            read_all()
    assert labels == list(range(100 if has_lock else len(labels)))
