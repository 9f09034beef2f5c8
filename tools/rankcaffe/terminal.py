"""Progress bars and notes, on standard error."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rich import progress
from rich.console import Console, RenderableType

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_is_muted = ContextVar("is_muted", default=False)


def note(message: str) -> None:
    if not _is_muted.get():
        _console.print(message)


@contextmanager
def without_notes() -> Iterator[None]:
    """Progress bars still show."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


@functools.cache
def note_once(message: str) -> None:
    note(message)


def shows_bars() -> bool:
    return _console.is_terminal


def rough_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class _Display(progress.Progress):
    lines: Sequence[str] = ()

    def get_renderables(self) -> Iterable[RenderableType]:
        return [*super().get_renderables(), *self.lines]


class Bar:
    def __init__(self, display: _Display, task: progress.TaskID) -> None:
        self._display, self._task = display, task

    def advance(self, steps: int = 1, status: str = "") -> None:
        self._display.update(self._task, advance=steps, status=status)

    def show_below(self, lines: Sequence[str]) -> None:
        self._display.lines = lines

    def set_total(self, total: int) -> None:
        self._display.update(self._task, total=total)


@contextmanager
def progress_bar(description: str, total: int | None, done: int = 0) -> Iterator[Bar]:
    """Show a bar while the block runs, if standard error is a terminal."""
    display = _Display(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
        console=_console,
        transient=True,
        # Drawing takes a core from the kernels' threads.
        refresh_per_second=2,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not shows_bars(),
    )
    with display:
        yield Bar(display, display.add_task(description, total=total, completed=done, status=""))
