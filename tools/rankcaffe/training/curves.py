"""A run's metrics for TensorBoard."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from rankcaffe.errors import RankcaffeError
from rankcaffe.options import Values
from rankcaffe.runs.run import Run

FOLDER = "tensorboard"


def require_library() -> None:
    if importlib.util.find_spec("tensorboardX") is None:
        raise RankcaffeError("tensorboard needs the `tensorboard` extra: pip install tensorboardX")


@contextmanager
def writer(run: Run, rows: list[Values]) -> Iterator[Callable[[Values], None]]:
    """Yield what adds a row. The curves start again from `rows`, since a crash loses later ones."""
    if not run.options.get("tensorboard"):
        yield lambda row: None
        return
    require_library()
    from tensorboardX import SummaryWriter

    for events in (run.folder / FOLDER).glob("events.out.tfevents.*"):
        events.unlink()
    with closing(SummaryWriter(str(run.folder / FOLDER), flush_secs=5)) as summary:

        def add(row: Values) -> None:
            for name, value in row.items():
                if value is not None and name != "iteration":
                    summary.add_scalar(name, value, row["iteration"])

        for row in rows:
            add(row)
        yield add
