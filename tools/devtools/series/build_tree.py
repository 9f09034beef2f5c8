"""Keeps `build/caffe` equal to upstream + patches + caffe_src, without losing edits made there."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from devtools.project import Project, SetupError, announce
from devtools.series import replaced, upstream
from devtools.series.patches import Patch, Series
from devtools.series.repository import Repository


@dataclass
class Applied:
    """What the tree was last made from."""

    source: str
    base: str
    head: str
    patches: list[dict[str, str]]


class BuildTree(Repository):
    def __init__(self, project: Project) -> None:
        super().__init__(project.tree)
        self.project = project
        self._record = project.tree / ".git/rankcaffe.json"
        self._exclude = project.tree / ".git/info/exclude"

    def applied(self) -> Applied | None:
        return Applied(**json.loads(self._record.read_text())) if self._record.exists() else None

    def record(self, source: str, base: str, patches: list[Patch]) -> None:
        state = Applied(source, base, self.resolve("HEAD"), [asdict(patch) for patch in patches])
        pending = self._record.with_suffix(".pending")
        pending.write_text(json.dumps(asdict(state)))
        pending.replace(self._record)

    def apply(self) -> None:
        series = Series(self.project)
        patches = series.patches()
        source = upstream.locate(self.project)
        if not (self.folder / ".git").exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.git("init", "--quiet", "--initial-branch=series")
        applied = self.applied()
        unchanged_source = applied and source.is_file() and applied.source == str(source)
        base = applied.base if applied and unchanged_source else self.commit_source(source)
        self.git("tag", "--force", "upstream", base)
        ours = series.new_files()
        originals = self.blobs(base, ours)
        if source.is_dir():
            replaced.refuse_changed(self.project, originals)
        if faults := series.edits_of(originals):
            raise SetupError("\n".join(faults))
        # No commit holds a replaced file, so git sees ours as it sees any other link.
        start = self.commit_without(base, originals)
        wanted = (base, start, [*map(asdict, patches)])
        if not applied or (applied.base, self._first(applied.head), applied.patches) != wanted:
            announce(f"Applying {len(patches)} patches")
            head = self.commit_patches(start, patches)
            if applied:
                self.undo_replacing_by_hand(ours)
            self._unlink(self.blobs(head, self.linked()))
            self._move_to(head, applied)
            self.record(str(source), base, patches)
        for path in originals:
            if not (self.folder / path).is_symlink():
                (self.project.sources / path).touch()  # Newer than the original's object file.
        self._link(ours)

    def check(self) -> None:
        self.apply()
        faults = Series(self.project).faults()
        if self.originals() != replaced.recorded(self.project):
            faults.append("patches/replaced is out of date: run `scripts/patches refresh`")
        if faults:
            raise SetupError("\n".join(faults))

    def originals(self) -> dict[str, str]:
        """The blob ids of upstream's files that caffe_src replaces."""
        applied = self.applied()
        if not applied or Path(applied.source).is_dir():
            return replaced.recorded(self.project)
        return self.blobs(applied.base, Series(self.project).owners())

    def undo_replacing_by_hand(self, ours: list[str]) -> None:
        """Deleting upstream's file, or copying or linking ours over it, is no edit to keep."""
        for path in self.blobs("HEAD", ours):
            file, target = self.folder / path, self.project.sources / path
            if not file.exists() or file.read_bytes() == target.read_bytes():
                self.git("checkout", "HEAD", "--", path)

    def _first(self, head: str) -> str:
        return self.git("rev-list", "--max-parents=0", head).strip()

    def _move_to(self, head: str, applied: Applied | None) -> None:
        advice = "Save them with `scripts/patches refresh`, or undo them."
        if applied and self.resolve("HEAD") not in (applied.head, head):
            raise SetupError(f"{self.folder} has commits that are in no patch. {advice}")
        try:
            self.git("update-index", "-q", "--refresh")
            # --keep carries edits over, and touches only the files that differ.
            self.git("reset", "--keep" if applied else "--hard", head)
        except SetupError as error:
            raise SetupError(
                f"the series changes files with unsaved edits in {self.folder}. {advice}\n{error}"
            ) from None

    def linked(self) -> list[str]:
        lines = self._exclude.read_text().splitlines() if self._exclude.exists() else []
        return [line[1:] for line in lines if line.startswith("/")]

    def replaced_links(self) -> list[str]:
        """Links that an editor turned into files of their own, as `sed -i` does."""
        paths = ((path, self.folder / path) for path in self.linked())
        return [path for path, file in paths if file.is_file() and not file.is_symlink()]

    def _unlink(self, paths: Iterable[str]) -> None:
        for path in paths:
            link, target = self.folder / path, self.project.sources / path
            is_file = link.exists() and not link.is_symlink()
            if is_file and not (target.exists() and link.read_bytes() == target.read_bytes()):
                raise SetupError(
                    f"{link} differs from caffe_src/{path}. "
                    "Keep it with `scripts/patches refresh`, or delete it."
                )
            link.unlink(missing_ok=True)

    def _link(self, paths: list[str]) -> None:
        """Link the new files in, so that an edit on either side is an edit of caffe_src."""
        for path in set(self.linked()) - set(paths):
            if (self.folder / path).is_symlink():
                (self.folder / path).unlink()
        for path in paths:
            link, target = self.folder / path, self.project.sources / path
            if link.is_symlink():
                continue
            self._unlink([path])
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(target, link.parent))
        self._exclude.parent.mkdir(exist_ok=True)
        self._exclude.write_text("".join(f"/{path}\n" for path in paths))
