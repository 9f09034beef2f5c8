import pytest

from devtools.project import SetupError
from devtools.series import upstream
from devtools.series.build_tree import BuildTree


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
