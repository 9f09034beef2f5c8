"""The series as self-contained patches, for a Caffe tree that is not ours."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from devtools.project import Project, SetupError, capture
from devtools.series import replaced, upstream
from devtools.series.patches import Patch, Series
from devtools.series.repository import Repository

_BASE = ("build", "core", "python", "cuda")
FEATURES = {
    "pooling": (*_BASE, "pooling"),
    "dropout": (*_BASE, "dropout"),
    "pernodedrop": (*_BASE, "dropout", "pernodedrop"),
}


def export(project: Project, out: Path, only: str | None = None) -> list[Path]:
    """Write numbered patches that `git am` applies to pristine upstream."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SetupError(f"{out} exists; give a new or empty folder")
    with _scratch_repository() as repository:
        base = repository.commit_source(upstream.locate(project))
        head = repository.commit_patches(base, _with_our_files(project, only, repository, base))
        patches = [repository.patch(commit) for commit in repository.commits(head)]
    out.mkdir(parents=True, exist_ok=True)
    return [_write(patch, number, out) for number, patch in enumerate(patches, start=1)]


def apply_to(project: Project, tree: Path, only: str | None = None) -> None:
    """Patch the user's tree, as commits if it is a git checkout. A conflict changes nothing."""
    upstream.check_tree(tree)
    with _scratch_repository() as repository, tempfile.TemporaryDirectory() as folder:
        base = repository.commit_source(tree)
        try:
            head = repository.commit_patches(base, _with_our_files(project, only, repository, base))
        except SetupError as error:
            raise SetupError(f"{error}\n{tree} is unchanged.") from None
        if not (tree / ".git").exists():
            repository.git("read-tree", base, GIT_WORK_TREE=str(tree))
            repository.git("update-index", "-q", "--refresh", GIT_WORK_TREE=str(tree))
            repository.git("read-tree", "-m", "-u", base, head, GIT_WORK_TREE=str(tree))
            return
        if capture("git", "status", "--porcelain", "--untracked-files=no", cwd=tree):
            raise SetupError(f"{tree} has uncommitted changes; commit them first")
        patches = map(repository.patch, repository.commits(head))
        files = [_write(patch, number, Path(folder)) for number, patch in enumerate(patches)]
        try:
            capture("git", "am", *files, cwd=tree)
        except SetupError as error:
            if (tree / ".git/rebase-apply").exists():
                capture("git", "am", "--abort", cwd=tree)
            raise SetupError(f"{error}\n{tree} is unchanged.") from None


@contextmanager
def _scratch_repository() -> Iterator[Repository]:
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder))
        repository.git("init", "--quiet")
        yield repository


def _with_our_files(
    project: Project, only: str | None, repository: Repository, base: str
) -> Iterator[Patch]:
    """Each patch, with the diff from `base` to the files of caffe_src that it claims."""
    series = Series(project)
    series.check()
    owners = series.owners()
    ours = repository.commit_source(project.sources)
    for patch in series.patches():
        if only and patch.group not in FEATURES[only]:
            continue
        files = [path for path, names in owners.items() if names == [patch.name]]
        replaced.refuse_changed(project, repository.blobs(base, files))
        diff = repository.git("diff", base, ours, "--", *files) if files else ""
        yield replace(patch, message=patch.description, diff=patch.diff + diff)


def _write(patch: Patch, number: int, folder: Path) -> Path:
    path = folder / f"{number:04}-{patch.name.replace('/', '-')}"
    patch.save(path)
    return path
