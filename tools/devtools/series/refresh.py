"""Saves edits made in the build tree into the patch that they belong to."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from devtools.project import Project, SetupError
from devtools.series import replaced
from devtools.series.build_tree import BuildTree
from devtools.series.patches import Patch, Series
from devtools.series.repository import Repository


def refresh(project: Project, name: str | None = None, message: str | None = None) -> list[str]:
    """Fold unsaved edits into patch `name`, and return the files rewritten in patches/."""
    tree, series = BuildTree(project), Series(project)
    applied = tree.applied()
    if not applied:
        raise SetupError("there is no build tree yet: run `scripts/patches apply`")
    for path in tree.replaced_links():
        shutil.move(tree.folder / path, project.sources / path)
    if untracked := tree.git("ls-files", "--others", "--exclude-standard").split():
        raise SetupError(f"new files belong in caffe_src/, not in a patch: {' '.join(untracked)}")

    saved = {fields["name"]: Patch(**fields) for fields in applied.patches}
    head = tree.resolve("HEAD")
    ours = series.new_files()
    tree.undo_replacing_by_hand(ours)
    edited = tree.git("diff", "--name-only", "HEAD").split()
    if both := sorted(set(edited) & set(ours)):
        raise SetupError(f"caffe_src/ replaces {' '.join(both)}: move the edits there")
    if edited or message:
        name = name or _only_owner(list(saved.values()), edited)
        if name not in saved:
            if not message:
                raise SetupError(f"{name} is not applied; a new patch needs --message")
            series.insert(name)
        head = _fold(tree, series.names, name, message)

    # Compared with the commits of the last apply, so that merely moved hunks are not rewritten.
    before = {patch.name: patch for patch in map(tree.patch, tree.commits(applied.head))}
    now = [tree.patch(commit) for commit in tree.commits(head)]
    changed = [p for p in now if p.name not in before or not p.same_change(before[p.name])]
    for patch in changed:
        if patch.name not in series.names:
            series.insert(patch.name)
        elif patch.name in saved and series.read(patch.name) != saved[patch.name]:
            raise SetupError(f"patches/{patch.name} changed both on disk and in {tree.folder}")
    for patch in changed:
        series.write(patch)
        saved[patch.name] = patch
    tree.git("reset", "--quiet", head)
    tree.record(applied.source, applied.base, [saved[patch.name] for patch in now])
    tree.apply()
    written = [patch.name for patch in changed]
    return [*written, "replaced"] if replaced.record(project, tree.originals()) else written


def _only_owner(patches: list[Patch], edited: list[str]) -> str:
    owners = [patch for patch in patches if set(edited) & set(patch.touched)]
    if len(owners) != 1 or not set(edited) <= set(owners[0].touched):
        raise SetupError(
            f"name the patch that takes the edits to {' '.join(edited)} "
            f"(touched by: {' '.join(patch.name for patch in owners) or 'none'})"
        )
    return owners[0].name


def _fold(tree: BuildTree, order: list[str], name: str, message: str | None) -> str:
    """Return a new head whose commit `name` holds the edits. The tree's files stay untouched."""
    commits = tree.commits("HEAD")
    patches = [tree.patch(commit) for commit in commits]
    names = [patch.name for patch in patches]
    if name in names:
        kept = names.index(name) + 1
        target = patches[kept - 1]
    else:
        earlier = order[: order.index(name)]
        kept = max((row + 1 for row, other in enumerate(names) if other in earlier), default=0)
        target = Patch(name, "", "")
    target = replace(target, message=message or target.message)
    start = tree.resolve(f"HEAD~{len(commits) - kept}")
    tree.git("add", "--update")
    edits = tree.commit_tree(tree.git("write-tree").strip(), "HEAD", name, "Unsaved edits")

    with tempfile.TemporaryDirectory() as folder:
        tree.git("worktree", "prune")
        tree.git("worktree", "add", "--detach", folder, start)
        scratch = Repository(Path(folder))
        head = f"{start}^" if name in names else start
        for commit, patch in [(edits, target), *zip(commits[kept:], patches[kept:], strict=True)]:
            try:
                scratch.git("cherry-pick", "--no-commit", commit)
            except SetupError as error:
                raise SetupError(
                    f"the edits overlap a patch after {name}. Edit that patch's commit with "
                    f"`git rebase -i --root` in {tree.folder}, then refresh.\n{error}"
                ) from None
            files = scratch.git("write-tree").strip()
            head = scratch.commit_tree(files, head, patch.name, patch.message)
    return head
