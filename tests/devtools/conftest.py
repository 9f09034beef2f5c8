import hashlib
import tarfile

import pytest

from devtools.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A checkout with an empty series, whose upstream has two files of numbered lines."""
    upstream = tmp_path / "upstream"
    (upstream / "src/caffe/proto").mkdir(parents=True)
    (upstream / "src/caffe/proto/caffe.proto").touch()
    for name in ("a.txt", "b.txt"):
        (upstream / name).write_text("".join(f"line {number}.\n" for number in range(40)))
    project = Project(tmp_path / "checkout")
    project.patches.mkdir(parents=True)
    project.sources.mkdir()
    with tarfile.open(project.patches / "caffe.tar.gz", "w:gz") as archive:
        archive.add(upstream, ".")
    digest = hashlib.sha256((project.patches / "caffe.tar.gz").read_bytes()).hexdigest()
    (project.patches / "upstream.toml").write_text(
        f'package = "caffe"\nsuite = "none"\nfile = "caffe.tar.gz"\nsha256 = "{digest}"\n'
    )
    (project.patches / "series").write_text("# first: early\n\n# second: late\n")
    monkeypatch.delenv("CAFFE_SOURCE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return project
