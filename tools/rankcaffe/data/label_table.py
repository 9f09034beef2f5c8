"""A CSV file of image paths and labels, and perhaps splits, as spreadsheets save it."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from rankcaffe.data.class_folders import Listing, is_image_name
from rankcaffe.data.layouts import UNSPLIT
from rankcaffe.data.records import open_records
from rankcaffe.data.splits import split_among, words_of
from rankcaffe.errors import RankcaffeError

_SEPARATORS = ",;\t|"
_PROBED_LINES = 200
_PATH_WORDS = ("path", "filepath", "file", "filename", "image", "img")
_LABEL_WORDS = ("label", "labels", "class", "classname", "category", "target")
_SPLIT_WORDS = ("split", "set", "subset", "partition")


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def image_columns(self) -> list[int]:
        return [at for at, cell in enumerate(self.cells) if is_image_name(cell)]


def is_table(path: Path) -> bool:
    return path.is_file() and path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def list_table(table: Path) -> Listing:
    try:
        with open_records(table) as stream:
            text = stream.read().decode("utf-8-sig")
        return _listing(table, _rows(text, _separator(table, text)))
    except UnicodeDecodeError as error:
        raise RankcaffeError(f'{table} is not UTF-8 text: save it as "CSV UTF-8"') from error
    except (csv.Error, _TableError) as error:
        raise RankcaffeError(f"{table}: {error}") from error


class _TableError(Exception):
    """The message lacks the file's name."""


def _rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = (_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(row.cells)]


def _separator(table: Path, text: str) -> str:
    """Names and labels may hold any of the separators, so take the one that yields real files."""
    start = "\n".join(text.splitlines()[:_PROBED_LINES])

    def merit(separator: str) -> tuple[int, int, int]:
        rows = [row for row in _rows(start, separator) if len(row.cells) > 1]
        names = [row.cells[at] for row in rows for at in row.image_columns()]
        found = [name for name in names if any(_find(base, name) for base in _bases(table))]
        return len(found), sum(map(len, found)), len(names)

    return max(_SEPARATORS, key=merit)


def _bases(table: Path) -> list[Path]:
    """Where relative paths may start."""
    return [table.parent, table.parent / table.name.split(".")[0], table.parent / "images", Path()]


def _find(base: Path, name: str) -> Path | None:
    spellings = (name, name.replace("\\", "/"))
    forms = (unicodedata.normalize(form, each) for each in spellings for form in ("NFC", "NFD"))
    # Unlike Path's methods, these two raise for no name, however long or odd.
    paths = (base / os.path.expanduser(each) for each in (name, *forms))  # noqa: PTH111
    return next(filter(os.path.isfile, paths), None)


def _listing(table: Path, rows: list[_Row]) -> Listing:
    header, records = _header_and_records(table, rows)
    path_at, label_at, split_at = _columns(header, records)
    records = [row for row in records if row.cell(path_at) or row.cell(label_at)]
    bases = _bases(table)
    base = next((each for each in bases if _find(each, records[0].cell(path_at))), bases[0])
    entries: dict[str, tuple[Path, str, str, int]] = {}  # By real path.
    spellings: dict[str, tuple[str, int]] = {}
    for row in records:
        path = _find(base, row.cell(path_at))
        if not row.cell(path_at):
            raise _TableError(f"line {row.line} has no path")
        if path is None:
            raise _TableError(
                f"line {row.line}: there is no file {row.cell(path_at)!r} in {base.absolute()}"
            )
        entry = (path, _split(row, split_at), _label(row, label_at, spellings), row.line)
        earlier = entries.setdefault(os.path.realpath(path), entry)
        if earlier[1:3] != entry[1:3]:
            raise _TableError(
                f"lines {earlier[3]} and {row.line} give {path} different labels or splits"
            )
    listing: Listing = {}
    # Sorting the table's rows must not change the splits that are drawn.
    for path, split, label, _ in sorted(entries.values()):
        listing.setdefault(split, {}).setdefault(label, []).append(path)
    return listing


def _header_and_records(table: Path, rows: list[_Row]) -> tuple[_Row, list[_Row]]:
    """Titles, units and comments may lie around the header, which may be missing."""
    first = next((at for at, row in enumerate(rows) if row.image_columns()), None)
    if first is None:
        raise _TableError("no cell is the path of an image, such as cats/1.jpg")
    column = rows[first].image_columns()[0]
    # A file with another ending is a record too, and no title.
    while first and any(_find(base, rows[first - 1].cell(column)) for base in _bases(table)):
        first -= 1
    titles = [_Row(0, []), *rows[:first]]
    named = [row for row in titles if _headed(row, list(range(len(row.cells))), _LABEL_WORDS)]
    header = ([row for row in named if row.cell(column) and any(row.cells[1:])] or titles)[-1]
    rest = (row for row in rows[first:] if row.cells != header.cells)
    return header, [row for row in rest if row.image_columns() or row.cells[0][:1] != "#"]


def _columns(header: _Row, records: list[_Row]) -> tuple[int, int, int | None]:
    """Return the columns of the path, the label and the split."""
    paths = next(filter(None, map(_Row.image_columns, records)))
    filled = sorted({at for row in records for at, cell in enumerate(row.cells) if cell})
    others = [at for at in filled if at not in paths]
    # Spreadsheets and pandas number their rows in a column without a heading.
    others = [at for at in others if header.cell(at)] or others
    splits = _headed(header, others, _SPLIT_WORDS) or [
        at
        for at in others
        if len(others) > 1
        and not _headed(header, [at], _LABEL_WORDS)
        and all(split_among(words_of(row.cell(at))) for row in records)
    ]
    labels = [at for at in others if at not in splits]
    labels = _headed(header, labels, _LABEL_WORDS) or labels
    paths = _headed(header, paths, _PATH_WORDS) or paths
    for role, columns in (("path", paths), ("label", labels), ("split", splits or [0])):
        if not columns:
            raise _TableError(f"line {records[0].line} has a path but no label")
        if len(columns) > 1:
            names = ", ".join(repr(header.cell(at) or records[0].cell(at)) for at in columns)
            raise _TableError(f"the {role} could be any of {names}: head its column `{role}`")
    return paths[0], labels[0], splits[0] if splits else None


def _headed(header: _Row, columns: list[int], words: Collection[str]) -> list[int]:
    """The first word is the surest heading; failing that, any of them; failing that, in part."""
    headings = {at: words_of(header.cell(at)) for at in columns}
    return (
        [at for at, heading in headings.items() if heading == list(words)[:1]]
        or [at for at, heading in headings.items() if "".join(heading) in words]
        or [at for at, heading in headings.items() if any(word in words for word in heading)]
    )


def _split(row: _Row, column: int | None) -> str:
    split = UNSPLIT if column is None else split_among(words_of(row.cell(column)))
    if split is None:
        raise _TableError(
            f"line {row.line}: the split {row.cell(column or 0)!r} is not train, val or test"
        )
    return split


def _label(row: _Row, column: int, spellings: dict[str, tuple[str, int]]) -> str:
    label = " ".join(unicodedata.normalize("NFC", row.cell(column)).split())
    if not label:
        raise _TableError(f"line {row.line} has no label")
    if whole := re.fullmatch(r"(-?[0-9]+)[.,]00?", label):  # A number cell's format.
        label = whole[1]
    plain = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", label)))
    plain = plain.replace(" ", "").rstrip(".")
    # A and a are two classes of a set of letters.
    other, line = spellings.setdefault(plain.lower() if plain[1:] else plain, (label, row.line))
    if other != label:
        raise _TableError(
            f"line {line} has the label {other!r} and line {row.line} has {label!r}: "
            "spell one class alike, or two classes apart"
        )
    return label
