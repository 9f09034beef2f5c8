import functools
import http.server
import os
import threading

import pytest

from devtools.project import SetupError
from devtools.series import upstream
from devtools.series.build_tree import BuildTree
from devtools.setup import debian_packages


@pytest.fixture
def server(project, tmp_path):
    """Serves the tarball, which then exists nowhere else."""
    (tmp_path / "site").mkdir()
    (project.patches / "caffe.tar.gz").rename(tmp_path / "site/caffe.tar.gz")
    (tmp_path / "site/other").write_text("other")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def test_a_download_is_verified_and_cached(project, server, monkeypatch):
    for name, cause in [("gone", "(?s)404.*Set CAFFE_SOURCE"), ("other", "not the pinned")]:
        monkeypatch.setenv("CAFFE_SOURCE", f"{server}/{name}")
        with pytest.raises(SetupError, match=cause):
            upstream.locate(project)
    monkeypatch.setenv("CAFFE_SOURCE", f"{server}/caffe.tar.gz")
    cached = upstream.locate(project)
    assert list(cached.parent.iterdir()) == [cached]
    monkeypatch.delenv("CAFFE_SOURCE")
    assert upstream.locate(project) == cached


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
