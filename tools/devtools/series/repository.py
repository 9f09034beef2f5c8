"""A git repository in which the series is a chain of commits, one a patch."""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from devtools.project import SetupError, capture
from devtools.series.patches import AUTHOR_EMAIL, AUTHOR_NAME, Patch

_NAME_TRAILER = "\n\nPatch: "

# The user's git settings (line ends, hooks, signing) must not change what is built or written.
_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", AUTHOR_NAME), ("EMAIL", AUTHOR_EMAIL), ("DATE", "@0 +0000"))
}


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def git(self, *arguments: str | Path, stdin: str = "", **variables: str) -> str:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        environment = inherited | _SETTINGS | variables
        return capture("git", *arguments, cwd=self.folder, env=environment, stdin=stdin)

    def resolve(self, revision: str) -> str:
        return self.git("rev-parse", revision).strip()

    def commit_source(self, source: Path) -> str:
        """Commit upstream's tarball, or the files that a Caffe tree does not ignore."""
        with tempfile.TemporaryDirectory() as scratch:
            # Not `git add`: it would also pass over what this repository ignores, our links' paths.
            ignoring = ["--exclude-per-directory=.gitignore"]
            if source.is_file():
                Path(scratch, "files").mkdir()
                capture("tar", "--no-same-owner", "-xf", source, "-C", f"{scratch}/files")
                source = Path(scratch, "files")
                ignoring = []
            index = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(source)}
            files = self.git("ls-files", "-z", "--others", *ignoring, **index)
            self.git("update-index", "--add", "-z", "--stdin", stdin=files, **index)
            tree = self.git("write-tree", **index).strip()
        return self.git("commit-tree", tree, stdin="Upstream Caffe").strip()

    def blobs(self, commit: str, paths: Collection[str]) -> dict[str, str]:
        """The blob ids of those of `paths` that `commit` holds."""
        listing = self.git("ls-tree", "-rz", commit).split("\0")
        rows = (row.partition("\t") for row in listing)
        return {path: facts.split()[2] for facts, _, path in rows if path in paths}

    def commit_without(self, base: str, paths: Iterable[str]) -> str:
        """A first commit like `base`, less some files."""
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", base, **index)
            self.git("update-index", "--force-remove", "--", *paths, **index)
            tree = self.git("write-tree", **index).strip()
        return self.git("commit-tree", tree, stdin="Upstream Caffe").strip()

    def commit_patches(self, base: str, patches: Iterable[Patch]) -> str:
        """Commit the patches on `base`, with no fuzz, and without touching any file."""
        head = base
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git("read-tree", base, **index)
            for patch in patches:
                try:
                    if patch.diff.strip():
                        self.git("apply", "--cached", stdin=patch.diff, **index)
                except SetupError as error:
                    raise SetupError(f"{patch.name} does not apply:\n{error}") from None
                tree = self.git("write-tree", **index).strip()
                head = self.commit_tree(tree, head, patch.name, patch.message)
        return head

    def commit_tree(self, tree: str, parent: str, name: str, message: str) -> str:
        text = f"{message.strip()}{_NAME_TRAILER}{name}\n"
        return self.git("commit-tree", tree, "-p", parent, stdin=text).strip()

    def commits(self, head: str) -> list[str]:
        """The commits above upstream's, oldest first."""
        return self.git("rev-list", "--reverse", "--min-parents=1", head).split()

    def patch(self, commit: str) -> Patch:
        text = self.git("log", "-1", "--format=%B", commit)
        message, trailer, name = text.rpartition(_NAME_TRAILER)
        if not trailer:
            raise SetupError(f"commit {commit[:10]} in {self.folder} has no 'Patch: NAME' line")
        lines = self.git("diff", f"{commit}^", commit).split("\n")
        # Blob ids would change a patch whenever another one touches the same file.
        diff = "\n".join(line for line in lines if not line.startswith("index "))
        return Patch(name.strip(), message.strip(), diff)
