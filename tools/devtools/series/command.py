"""`scripts/patches`: work on the patch series."""

import argparse
from pathlib import Path

from devtools.project import Project, SetupError
from devtools.series.build_tree import BuildTree
from devtools.series.forks import FEATURES, apply_to, export
from devtools.series.refresh import refresh


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/patches", description="Work on the series.")
    commands = parser.add_subparsers(dest="command", required=True)
    applying = commands.add_parser("apply", help="bring build/caffe up to date with the series")
    applying.add_argument("--to", type=Path, help="patch this Caffe tree of your own instead")
    exporting = commands.add_parser("export", help="write self-contained patches for git am")
    exporting.add_argument("--out", type=Path, required=True, help="a new or empty folder")
    for command in (applying, exporting):
        command.add_argument("--only", choices=FEATURES, help="one feature and what it needs")
    commands.add_parser("check", help="report unlisted or broken patches and unclaimed files")
    saving = commands.add_parser("refresh", help="save the edits in build/caffe into a patch")
    saving.add_argument("patch", nargs="?", help="GROUP/NAME.patch (default: the files' only one)")
    saving.add_argument("-m", "--message", help="the patch's message; a new patch needs one")
    return parser


def main() -> None:
    options, project = _parser().parse_args(), Project()
    if options.command == "refresh":
        changed = refresh(project, options.patch, options.message)
        print("\n".join(f"wrote patches/{name}" for name in changed) or "no patch changed")
    elif options.command == "export":
        print(f"wrote {len(export(project, options.out, options.only))} patches to {options.out}")
    elif options.command == "check":
        BuildTree(project).check()
    elif options.to:
        apply_to(project, options.to.resolve(), options.only)
    elif options.only:
        raise SetupError("--only needs --to; for build/caffe, leave patches out in patches/series")
    else:
        BuildTree(project).apply()
