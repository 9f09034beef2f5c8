"""A row for each configuration, as CSV, at full precision and as fractions."""

from collections.abc import Sequence

from rankcaffe.options import Values
from rankcaffe.report.estimates import Estimate
from rankcaffe.report.study import FIGURES, Comparison
from rankcaffe.spreadsheet import to_csv


def summary(comparisons: Sequence[Comparison]) -> str:
    records = []
    for comparison in comparisons:
        chosen, measure = comparison.chosen, comparison.measure
        for row in comparison.rows:
            record: Values = {"group": comparison.title, "configuration": row.label}
            record |= {"baseline": row is comparison.rows[0], "chosen": row is chosen}
            for figure in FIGURES:
                is_compared = figure == measure.of("test")
                record |= _columns(figure, row.test if is_compared else row.over_seeds(figure))
            record |= {"measure": measure.name, **_columns("test_difference", row.difference)}
            records.append({**record, "p_holm": row.p_value, **row.options})
    return to_csv(records)


def _columns(figure: str, value: Estimate | None) -> Values:
    low, high = value.interval if value and value.interval else (None, None)
    cells = (value.count, value.mean, value.deviation, low, high) if value else (0, *[None] * 4)
    names = (f"{figure}_{part}" for part in ("seeds", "mean", "sd", "low", "high"))
    return dict(zip(names, cells, strict=True))
