"""The rankcaffe command. It imports nothing heavy before a command runs."""

import io
import sys

from rankcaffe.cli.commands import app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names need not be Unicode.
    app(prog_name="rankcaffe")
