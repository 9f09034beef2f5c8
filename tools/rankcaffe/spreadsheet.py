"""CSV in which the user's text stays text."""

import csv
import io
from collections.abc import Mapping, Sequence


def to_csv(records: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(name for record in records for name in record))
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows({name: _inert(cell) for name, cell in record.items()} for record in records)
    return text.getvalue()


def from_csv(text: str) -> list[dict[str, str]]:
    """Undo `to_csv`, leaving out the empty cells."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    return [
        {
            name: cell.removeprefix("'") if _is_formula(cell) else cell
            for name, cell in record.items()
            if name and cell
        }
        for record in csv.DictReader(io.StringIO(text, newline=""))
    ]


def _inert(cell: object) -> object:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def _is_formula(text: str) -> bool:
    """Also with the mark already before it, so that reading takes off only what writing put on."""
    return text.lstrip("'").lstrip().startswith(("=", "+", "-", "@"))
