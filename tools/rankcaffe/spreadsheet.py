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


def _inert(cell: object) -> object:
    """Keep a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
