"""Which patch owns a file of caffe_src, and files that replace upstream's."""

import os
import shutil
import subprocess

import pytest

from devtools.project import SetupError
from devtools.series.build_tree import BuildTree
from devtools.series.forks import apply_to, export
from devtools.series.patches import Patch, Series
from devtools.series.refresh import refresh

OURS = "line 0.\nline 1.\nline 2.\nours\n"


def add_patch(project, name, claims):
    series = Series(project)
    series.insert(name)
    series.write(Patch(name, f"Subject\n\nFiles: {claims}", ""))


def rewrite(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_the_most_specific_claim_wins(project):
    claims = {"outer": "src/", "inner": "*/op/", "deep": "src/op/gpu/", "glob": "*.cu"}
    for name, claim in (claims | {"file": "src/op/gpu/one.cu"}).items():
        add_patch(project, f"first/{name}.patch", claim)
    expected = {"src/x": "outer", "src/op2/x": "outer", "src/op/cpu/x": "inner"}
    expected |= {"include/op/x": "inner", "src/op/gpu/x": "deep", "src/op/gpu/x.cu": "glob"}
    expected |= {"src/op/gpu/one.cu": "file"}
    for path in expected:
        (project.sources / path).parent.mkdir(parents=True, exist_ok=True)
        (project.sources / path).touch()
    assert Series(project).owners() == {k: [f"first/{v}.patch"] for k, v in expected.items()}
    assert Series(project).faults() == []

    add_patch(project, "second/rival.patch", "src/op/gpu/ gone/")
    stale, tie = Series(project).faults()
    assert "rival.patch claims gone/, which is not in caffe_src" in stale
    assert "src/op/gpu/x needs exactly one patch" in tie


@pytest.fixture
def tree(project):
    """A tree that was made before caffe_src got its own a.txt."""
    tree = BuildTree(project)
    tree.apply()
    (project.sources / "a.txt").write_text(OURS)
    add_patch(project, "first/ours.patch", "a.txt")
    return tree


def test_ours_takes_the_place_of_upstreams_until_it_is_left_out(project, tree, tmp_path):
    file, other = tree.folder / "a.txt", tree.folder / "b.txt"
    rewrite(other, "line 1.", "unsaved")
    stamp = other.stat().st_mtime_ns
    for _ in range(2):
        os.utime(project.sources / "a.txt", (0, 0))
        tree.apply()
        assert file.resolve() == project.sources / "a.txt"
        assert file.stat().st_mtime_ns >= stamp  # Or the build would keep the old object file.
        rewrite(project.patches / "series", "first/ours", "# first/ours")
        tree.apply()
        assert file.read_text() == (tmp_path / "upstream/a.txt").read_text()
        assert (project.sources / "a.txt").read_text() == OURS
        rewrite(project.patches / "series", "# first/ours", "first/ours")
    assert other.stat().st_mtime_ns == stamp


@pytest.mark.parametrize("by_hand", ["applied", "deleted", "copied", "linked"])
def test_no_patch_gets_a_line_of_a_replaced_file(project, tree, by_hand):
    file, ours = tree.folder / "a.txt", project.sources / "a.txt"
    file.unlink()
    {
        "applied": tree.apply,
        "deleted": lambda: None,
        "copied": lambda: shutil.copy(ours, file),
        "linked": lambda: file.symlink_to(ours),
    }[by_hand]()
    rewrite(tree.folder / "b.txt", "line 1.", "edited")
    assert refresh(project, "second/b.patch", "B") == ["second/b.patch", "replaced"]
    assert [patch.touched for patch in Series(project).patches()] == [[], ["b.txt"]]
    assert file.is_symlink()
    assert ours.read_text() == OURS
    tree.check()


def test_unsaved_edits_of_either_file_are_kept(project, tree):
    file = tree.folder / "a.txt"
    rewrite(file, "line 9.", "unsaved")
    with pytest.raises(SetupError, match="unsaved edits"):
        tree.apply()
    with pytest.raises(SetupError, match="move the edits there"):
        refresh(project, "second/a.patch", "A")
    assert "unsaved" in file.read_text()

    file.unlink()
    tree.apply()
    file.unlink()
    file.write_text("unsaved")
    rewrite(project.patches / "series", "first/ours", "# first/ours")
    with pytest.raises(SetupError, match="differs from caffe_src"):
        tree.apply()
    assert file.read_text() == "unsaved"


def test_check_reports_a_patch_of_a_replaced_file_and_a_stale_record(project, tree):
    with pytest.raises(SetupError, match="patches/replaced is out of date"):
        tree.check()
    rewrite(tree.folder / "b.txt", "line 1.", "edited")
    refresh(project, "second/b.patch", "B\n\nFiles: *.txt")
    (project.sources / "b.txt").touch()
    with pytest.raises(SetupError, match=r"second/b.patch edits b.txt, which caffe_src replaces"):
        tree.check()
    assert "edits b.txt" in Series(project).faults()[0]


def test_the_export_holds_the_real_diff(project, tree, tmp_path):
    refresh(project)
    [patch] = export(project, tmp_path / "out")
    assert " line 2.\n-line 3.\n" in patch.read_text()
    fork = shutil.copytree(tmp_path / "upstream", tmp_path / "fork")
    rewrite(fork / "a.txt", "line 9.", "mine")
    assert subprocess.run(["git", "apply", patch], cwd=fork).returncode
    subprocess.run(["git", "apply", patch], cwd=tmp_path / "upstream", check=True)
    assert (tmp_path / "upstream/a.txt").read_text() == OURS


def test_a_fork_that_changed_the_file_gets_a_conflict(project, tree, tmp_path, monkeypatch):
    refresh(project)
    fork = tmp_path / "upstream"
    monkeypatch.setenv("CAFFE_SOURCE", str(fork))
    rewrite(fork / "a.txt", "line 9.", "mine")
    for use in (tree.apply, lambda: apply_to(project, fork)):
        with pytest.raises(SetupError, match=r"conflict: caffe_src/a\.txt"):
            use()
    assert "mine" in (fork / "a.txt").read_text()

    rewrite(fork / "a.txt", "mine", "line 9.")
    tree.check()
    apply_to(project, fork)
    assert (fork / "a.txt").read_text() == OURS
