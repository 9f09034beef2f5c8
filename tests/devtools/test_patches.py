import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devtools.project import SetupError
from devtools.series.build_tree import BuildTree
from devtools.series.patches import Patch, Series
from devtools.series.refresh import refresh


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def tree(project):
    """Two patches of a.txt, made in the opposite of their order."""
    tree = BuildTree(project)
    (project.sources / "extra.txt").write_text("ours\n")
    tree.apply()
    edit(tree.folder / "a.txt", "line 30.", "late")
    refresh(project, "second/late.patch", "Late\n\nFiles: extra.*")
    edit(tree.folder / "a.txt", "line 5.", "early")
    refresh(project, "first/early.patch", "Early")
    return tree


def test_a_fresh_tree_equals_the_edited_one(project, tree):
    assert Series(project).names == ["first/early.patch", "second/late.patch"]
    assert Series(project).faults() == []
    edited = contents(tree.folder)
    shutil.rmtree(project.build)
    tree.apply()
    assert contents(tree.folder) == edited


def test_an_edit_rewrites_only_its_patch_and_touches_no_file(project, tree):
    edit(tree.folder / "a.txt", "early", "early\nand longer")
    stamps = {path: path.stat().st_mtime_ns for path in tree.folder.glob("*.txt")}
    with pytest.raises(SetupError, match="name the patch"):
        refresh(project)
    assert refresh(project, "first/early.patch") == ["first/early.patch"]
    assert "+and longer" in (project.patches / "first/early.patch").read_text()
    tree.apply()
    assert refresh(project) == []
    assert {path: path.stat().st_mtime_ns for path in stamps} == stamps


def test_apply_carries_unsaved_edits_or_stops(project, tree):
    edit(tree.folder / "b.txt", "line 1.", "unsaved")
    edit(project.patches / "first/early.patch", "+early", "+earlier")
    tree.apply()
    assert "earlier" in (tree.folder / "a.txt").read_text()
    assert "unsaved" in (tree.folder / "b.txt").read_text()

    edit(tree.folder / "a.txt", "line 20.", "unsaved too")
    edit(project.patches / "first/early.patch", "+earlier", "+earliest")
    before = contents(tree.folder)
    with pytest.raises(SetupError, match="unsaved edits"):
        tree.apply()
    with pytest.raises(SetupError, match="changed both on disk and in"):
        refresh(project, "first/early.patch")
    assert contents(tree.folder) == before
    refresh(project, "second/late.patch")
    assert "earliest" in (tree.folder / "a.txt").read_text()
    assert "unsaved too" in (project.patches / "second/late.patch").read_text()


def test_apply_keeps_commits_that_are_in_no_patch(project, tree):
    edit(tree.folder / "b.txt", "line 1.", "committed")
    tree.git("commit", "--all", "--message=Mine\n\nPatch: second/mine.patch")
    edit(project.patches / "first/early.patch", "+early", "+earlier")
    with pytest.raises(SetupError, match="commits that are in no patch"):
        tree.apply()
    assert refresh(project) == ["second/mine.patch"]
    assert "committed" in (tree.folder / "b.txt").read_text()


def test_a_patch_needs_exact_context(project, tree):
    edit(project.patches / "second/late.patch", " line 27.", " line 27!")
    before = contents(tree.folder)
    with pytest.raises(SetupError, match=r"second/late.patch does not apply:\n.*a.txt:28"):
        tree.apply()
    assert contents(tree.folder) == before


def test_an_edit_of_a_later_patchs_lines_is_refused_and_kept(project, tree):
    edit(tree.folder / "a.txt", "late", "later")
    with pytest.raises(SetupError, match="overlap a patch after"):
        refresh(project, "first/early.patch")
    assert refresh(project, "second/late.patch") == ["second/late.patch"]
    assert "+later" in (project.patches / "second/late.patch").read_text()


def test_a_patch_is_left_out_with_its_files(project, tree):
    edit(project.patches / "series", "second/late", "# second/late")
    tree.apply()
    assert not (tree.folder / "extra.txt").exists()
    assert "late" not in (tree.folder / "a.txt").read_text()
    assert Series(project).faults() == []


def test_a_link_that_an_editor_replaced_is_not_lost(project, tree):
    (tree.folder / "extra.txt").unlink()
    (tree.folder / "extra.txt").write_text("edited\n")
    with pytest.raises(SetupError, match=r"differs from caffe_src/extra\.txt"):
        tree.apply()
    refresh(project)
    assert (project.sources / "extra.txt").read_text() == "edited\n"
    assert (tree.folder / "extra.txt").is_symlink()


def test_faults(project, tree):
    (project.sources / "orphan.cpp").touch()
    (project.patches / "first/stray.patch").touch()
    stray, orphan = Series(project).faults()
    assert "stray.patch is not listed" in stray
    assert "orphan.cpp needs exactly one patch" in orphan
    (tree.folder / "new.cpp").touch()
    with pytest.raises(SetupError, match="new files belong in caffe_src"):
        refresh(project)


def test_a_windows_checkout_gives_the_same_tree(project, tree):
    expected = contents(tree.folder)
    for path in [project.patches / "series", *project.patches.rglob("*.patch")]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    shutil.rmtree(project.build)
    tree.apply()
    assert contents(tree.folder) == expected


@given(st.lists(st.text("ab:# é", min_size=1).map(str.strip).filter(bool), min_size=1), st.text())
def test_a_patch_survives_its_file_format(lines, diff):
    patch = Patch("g/n.patch", "\n".join(lines), diff)
    assert Patch.parse(patch.name, patch.format()) == patch


@given(st.lists(st.sampled_from(["", "# note", "a/b.patch", "# a/c.patch", " d/e.patch ", "f"])))
def test_a_series_lists_its_enabled_lines_or_names_the_bad_one(project, lines):
    (project.patches / "series").write_text("\n".join(lines))
    entries = [line for line in lines if "/" in line]
    if "f" in lines or len(set(entries)) < len(entries):
        with pytest.raises(SetupError, match=r"patches/series:\d+: "):
            Series(project)
    else:
        assert Series(project).names == [line.strip() for line in entries if line[0] != "#"]
