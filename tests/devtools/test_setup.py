import os

import pytest

from devtools.project import SetupError
from devtools.series import upstream
from devtools.series.build_tree import BuildTree
from devtools.setup import debian_packages


def test_the_users_own_tree_is_followed_and_left_alone(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CAFFE_SOURCE", str(tmp_path / "upstream"))
    for text in ("mine", "mine, edited"):
        (tmp_path / "upstream/b.txt").write_text(text)
        BuildTree(project).apply()
        assert (project.tree / "b.txt").read_text() == text
    assert not (tmp_path / "upstream/.git").exists()
    monkeypatch.setenv("CAFFE_SOURCE", str(tmp_path))
    with pytest.raises(SetupError, match="is not a Caffe tree"):
        upstream.locate(project)


def test_without_root_the_missing_packages_are_listed(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(SetupError, match=r"--no-install-recommends no-such-package$"):
        debian_packages.install(["dpkg", "no-such-package"])


def test_without_apt_the_packages_are_listed(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    debian_packages.install(["libhwy-dev"])
    assert "equivalents of: libhwy-dev" in capsys.readouterr().err
