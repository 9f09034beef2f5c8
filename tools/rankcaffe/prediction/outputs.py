"""The file that a command writes its findings to."""

from pathlib import Path

from rankcaffe.data.class_folders import is_image_name
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import write_atomically
from rankcaffe.options import PathLike


def checked_output(name: PathLike, option: str) -> Path:
    """Fail before the work. `--csv *.jpg` must not cost the first photo."""
    path = Path(name).expanduser()
    if path.is_dir() or is_image_name(path):
        raise RankcaffeError(
            f"--{option} takes the file to write, such as out.{option}, not {path}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_output(path: Path, text: str) -> None:
    content = text.encode(errors="backslashreplace")  # File names need not be Unicode.
    if path.exists() and not path.is_file():  # Such as /dev/stdout.
        path.write_bytes(content)
    else:
        write_atomically(path.resolve(), content)
