"""The patch series on disk: its order, its patches, and the new files that each one claims."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from devtools.project import Project, SetupError

AUTHOR_NAME = "rankcaffe"
AUTHOR_EMAIL = "patches@rankcaffe.invalid"
_HEADER = (
    f"From {'0' * 40} Mon Sep 17 00:00:00 2001\nFrom: {AUTHOR_NAME} <{AUTHOR_EMAIL}>\n"
    "Subject: [PATCH] "
)
_PATCH = re.compile(r"^Subject: \[PATCH\] (.*?)\n---\n(.*)", re.DOTALL | re.MULTILINE)
_FILES = re.compile(r"^Files: (.*)", re.MULTILINE)
_ENTRY = re.compile(r"(#\s*)?([\w-]+/[\w.-]+\.patch)")


@dataclass(frozen=True)
class Patch:
    name: str
    message: str
    diff: str

    @classmethod
    def parse(cls, name: str, text: str) -> "Patch":
        if text.partition("\n")[0].endswith("\r"):  # Checked out with Windows line ends.
            text = text.replace("\r\n", "\n")
        match = _PATCH.search(text)
        if not match:
            raise SetupError(f"patches/{name} needs a 'Subject: [PATCH]' line and a '---' line")
        return cls(name, match[1].strip(), match[2])

    def format(self) -> str:
        return f"{_HEADER}{self.message}\n\n---\n{self.diff}"

    def save(self, path: Path) -> None:
        path.write_bytes(os.fsencode(self.format()))

    @property
    def description(self) -> str:
        return _FILES.sub("", self.message).strip()

    @property
    def group(self) -> str:
        return self.name.partition("/")[0]

    @property
    def touched(self) -> list[str]:
        return re.findall(r"^diff --git a/(\S+) ", self.diff, re.MULTILINE)

    @property
    def claims(self) -> list[str]:
        return " ".join(_FILES.findall(self.message)).split()

    def strength_of_claim(self, path: str) -> int:
        return max((_strength(claim, path) for claim in self.claims), default=0)

    def same_change(self, other: "Patch") -> bool:
        """Compare without line numbers, which move whenever an earlier patch grows."""
        ours, theirs = (re.sub(r"(?m)^@@ .*", "@@", patch.diff) for patch in (self, other))
        return (self.message, ours) == (other.message, theirs)


class Series:
    """`patches/series` lists one patch a line; `# NAME.patch` leaves a patch and its files out."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._file = project.patches / "series"
        self._lines = [line.strip() for line in self._file.read_text("utf-8-sig").splitlines()]
        self._enabled: dict[str, bool] = {}
        for number, line in enumerate(self._lines, start=1):
            if entry := _ENTRY.fullmatch(line):
                if entry[2] in self._enabled:
                    raise SetupError(f"patches/series:{number}: {entry[2]} is listed twice")
                self._enabled[entry[2]] = not entry[1]
            elif line and not line.startswith("#"):
                raise SetupError(f"patches/series:{number}: expected GROUP/NAME.patch, not {line}")

    @property
    def names(self) -> list[str]:
        return [name for name, enabled in self._enabled.items() if enabled]

    def patches(self) -> list[Patch]:
        return [self.read(name) for name in self.names]

    def read(self, name: str) -> Patch:
        path = self._project.patches / name
        if not path.is_file():
            raise SetupError(f"patches/series lists {name}, which does not exist")
        return Patch.parse(name, os.fsdecode(path.read_bytes()))

    def write(self, patch: Patch) -> None:
        path = self._project.patches / patch.name
        path.parent.mkdir(exist_ok=True)
        patch.save(path)
        self._file.write_text("\n".join(self._lines) + "\n")

    def insert(self, name: str) -> None:
        """List a new patch last in its group; `write` saves the list."""
        if name in self._enabled or not _ENTRY.fullmatch(name):
            raise SetupError(f"a new patch needs an unused name like GROUP/NAME.patch, not {name}")
        group = name.partition("/")[0]
        in_group = re.compile(rf"(#\s*)?{re.escape(group)}[/:]")
        rows = [row for row, line in enumerate(self._lines) if in_group.match(line)]
        self._lines.insert(rows[-1] + 1 if rows else len(self._lines), name)
        listed = (entry for line in self._lines if (entry := _ENTRY.fullmatch(line)))
        self._enabled = {entry[2]: not entry[1] for entry in listed}

    def owners(self) -> dict[str, list[str]]:
        """For each file of caffe_src, the patches with the most specific claim, enabled or not."""
        patches = [self.read(name) for name in self._enabled]
        owners = {}
        for path in _files_below(self._project.sources):
            strengths = {patch.name: patch.strength_of_claim(path) for patch in patches}
            best = max([1, *strengths.values()])
            owners[path] = [name for name, strength in strengths.items() if strength == best]
        return owners

    def new_files(self) -> list[str]:
        """The files of caffe_src that belong in the tree: all but those of left-out patches."""
        return [
            path
            for path, owners in self.owners().items()
            if all(self._enabled[owner] for owner in owners)
        ]

    def edits_of(self, replaced: Collection[str]) -> list[str]:
        return [
            f"patches/{patch.name} edits {path}, which caffe_src replaces: "
            "delete that part of the patch"
            for patch in self.patches()
            for path in patch.touched
            if path in replaced
        ]

    def check(self) -> None:
        if faults := self.faults():
            raise SetupError("\n".join(faults))

    def faults(self) -> list[str]:
        faults = [
            f"patches/{name} is not listed in patches/series"
            for name in _files_below(self._project.patches)
            if name.endswith(".patch") and name not in self._enabled
        ]
        faults += [
            f"patches/{patch.name} holds a whole new file, which belongs in caffe_src/"
            for patch in self.patches()
            if "\nnew file mode " in patch.diff
        ]
        owned = self.owners()
        faults += self.edits_of(owned)
        faults += [
            f"patches/{patch.name} claims {claim}, which is not in caffe_src/"
            for patch in self.patches()
            for claim in patch.claims
            if not any(_strength(claim, path) for path in owned)
        ]
        return faults + [
            f"caffe_src/{path} needs exactly one patch whose 'Files:' line claims it, "
            f"and has {owners or 'none'}"
            for path, owners in owned.items()
            if len(owners) != 1
        ]


def _strength(claim: str, path: str) -> int:
    """0 for no match. A file's name beats a glob of files, which beats folders, deepest first."""
    parts = path.split("/")
    if not claim.endswith("/"):
        return len(parts) + (claim == path) if fnmatchcase(path, claim) else 0
    depths = range(1, len(parts))
    return next((n for n in depths if fnmatchcase("/".join(parts[:n]), claim[:-1])), 0)


def _files_below(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    )
