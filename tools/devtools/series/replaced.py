"""Files of caffe_src that take the place of upstream's files of the same path.

`patches/replaced` holds the git blob id of each original. So a fork's change to one is noticed
even where the pinned source is not at hand.
"""

from collections.abc import Mapping

from devtools.project import Project, SetupError

_HEADER = "# Upstream's files that caffe_src replaces. `scripts/patches refresh` writes this.\n"


def recorded(project: Project) -> dict[str, str]:
    file = project.patches / "replaced"
    lines = file.read_text("utf-8-sig").splitlines() if file.exists() else []
    rows = (line.strip().partition(" ") for line in lines if not line.startswith("#"))
    return {path: blob for blob, _, path in rows if path}


def record(project: Project, blobs: Mapping[str, str]) -> bool:
    """Return whether the file changed."""
    if blobs == recorded(project):
        return False
    rows = (f"{blob} {path}\n" for path, blob in sorted(blobs.items()))
    (project.patches / "replaced").write_text(_HEADER + "".join(rows))
    return True


def refuse_changed(project: Project, blobs: Mapping[str, str]) -> None:
    """Stop where a user's tree holds anything but upstream's file at a path that we fill."""
    originals = recorded(project)
    conflicts = [
        f"conflict: caffe_src/{path} would replace a file that differs from upstream's"
        for path, blob in blobs.items()
        if originals.get(path) != blob
    ]
    if conflicts:
        advice = "Move your change into the file in caffe_src/, and undo it in your tree."
        raise SetupError("\n".join([*conflicts, advice]))
