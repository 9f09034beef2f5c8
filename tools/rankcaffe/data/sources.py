"""Find a data set's files in a folder or an archive."""

import lzma
import os
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from rankcaffe.errors import RankcaffeError
from rankcaffe.terminal import progress_bar

_ARCHIVE_ENDINGS = (".zip", ".tar", ".tgz", ".txz", ".tar.gz", ".tar.xz", ".tar.bz2")
_SEARCH_DEPTH = 3
_ZIP_ENCRYPTED = 0x1
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class MissingFilesError(RankcaffeError):
    """The folder does not hold the data set."""


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def is_archive(path: Path) -> bool:
    return path.is_file() and path.name.lower().endswith(_ARCHIVE_ENDINGS)


def _plain_name(name: str) -> str:
    # Unpacking tools turn train-images-idx3-ubyte.gz into train-images.idx3-ubyte.
    return name.lower().removesuffix(".gz").replace(".", "-")


class FileIndex:
    """The files near the top of a folder, found by name in any letter case, gzipped or not."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for parent, children, names in os.walk(folder, followlinks=True):
            deep = len(Path(parent).relative_to(folder).parts) >= _SEARCH_DEPTH
            children[:] = [] if deep else [name for name in children if not is_hidden(name)]
            for name in names:
                self._paths[_plain_name(name)].append(Path(parent, name))

    def find(self, name: str) -> Path | None:
        """Return the shallowest file of that name."""
        paths = sorted(self._paths[_plain_name(name)], key=lambda path: (len(path.parts), path))
        for other in paths[1:]:
            if len(other.parts) == len(paths[0].parts) and other.parent != paths[0].parent:
                raise RankcaffeError(
                    f"both {paths[0]} and {other} could be meant: give one folder as the source"
                )
        return paths[0] if paths else None

    def require(self, names: Sequence[str]) -> list[Path]:
        found = {name: self.find(name) for name in names}
        if missing := [name for name, path in found.items() if path is None]:
            raise MissingFilesError(f"{self._folder} lacks {', '.join(missing)}")
        return [path for path in found.values() if path]


@contextmanager
def unpacked(archive: Path, scratch: Path) -> Iterator[Path]:
    """Unpack into a temporary folder. Errors inside the block name the archive instead of it."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            _unpack(archive, Path(folder))
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError) as e:
            reason = str(e).splitlines()[0].rstrip(":")
            raise RankcaffeError(f"{archive} is truncated or damaged: {reason}") from e
        except (NotImplementedError, UnicodeError) as error:  # Rarer features of zip.
            raise _refusal(archive, str(error)) from error
        except OSError as error:
            raise RankcaffeError(f"cannot unpack {archive}: {error}") from error
        try:
            yield Path(folder)
        except RankcaffeError as error:
            raise type(error)(str(error).replace(folder, str(archive))) from error


def _unpack(archive: Path, folder: Path) -> None:
    with progress_bar(f"unpacking {archive.name}", None) as bar:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    _extract(zipped, entry, archive, folder)
                    bar.advance()
            return
        # Python 3.11.2, which Debian 12 ships, has no extraction filters.
        with tarfile.open(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name.lstrip("/"))
                if ".." in name.parts or member.issym():
                    raise _refusal(archive, f"{member.name} is a link or lies outside the archive")
                if content := tar.extractfile(member):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as target:
                        shutil.copyfileobj(content, target, 1 << 20)
                    bar.advance()
            # The compressor's checksum comes after the last member.
            while tar.fileobj and tar.fileobj.read(1 << 20):
                pass


def _extract(zipped: zipfile.ZipFile, entry: zipfile.ZipInfo, archive: Path, folder: Path) -> None:
    _restore_utf8_name(entry)
    if entry.flag_bits & _ZIP_ENCRYPTED:
        raise _refusal(archive, f"{entry.filename} needs a password")
    if entry.compress_type not in _ZIP_METHODS:
        method = "Deflate64" if entry.compress_type == 9 else f"method {entry.compress_type}"
        raise _refusal(archive, f"{entry.filename} is compressed with {method}, which Python lacks")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise _refusal(archive, f"{entry.filename} is a link")
    zipped.extract(entry, folder)


def _refusal(archive: Path, reason: str) -> RankcaffeError:
    return RankcaffeError(f"{archive}: {reason}; unpack it yourself and give the folder")


def _restore_utf8_name(entry: zipfile.ZipInfo) -> None:
    """macOS and Info-ZIP write UTF-8 names without the flag that says so."""
    if entry.create_system == 3 and not entry.flag_bits & 0x800:
        entry.filename = os.fsdecode(entry.filename.encode("cp437"))
