"""Finds the pinned Caffe source."""

import os
import shutil
import tomllib
from pathlib import Path

from devtools.debian_source import Pin
from devtools.project import Project, SetupError


def _pin(project: Project) -> Pin:
    return Pin(**tomllib.loads((project.patches / "upstream.toml").read_text()))


def locate(project: Project) -> Path:
    """Return the verified tarball, or the user's own tree where CAFFE_SOURCE names a folder."""
    pin, override = _pin(project), os.environ.get("CAFFE_SOURCE", "")
    is_path = override and "://" not in override
    # An sdist carries the tarball beside the patches.
    source = Path(override).expanduser().resolve() if is_path else project.patches / pin.file
    if is_path and not source.is_file():
        return check_tree(source)
    try:
        return pin.verified(source) if source.is_file() else pin.fetch(override)
    except SetupError as error:
        raise SetupError(
            f"{error}\nSet CAFFE_SOURCE to use a copy elsewhere, its URL, or the folder of any "
            f"Caffe tree. For a Docker build, save it in the checkout as patches/{pin.file}"
        ) from None


def check_tree(folder: Path) -> Path:
    if not (folder / "src/caffe/proto/caffe.proto").is_file():
        raise SetupError(f"{folder} is not a Caffe tree: it has no src/caffe/proto/caffe.proto")
    return folder


def bundle(project: Project) -> Path:
    """Put the tarball beside the patches, from where a build needs no fetch."""
    source, target = locate(project), project.patches / _pin(project).file
    if source.is_dir():
        raise SetupError("CAFFE_SOURCE names a folder, but only the pinned tarball can be bundled")
    return target if source == target else shutil.copyfile(source, target)
