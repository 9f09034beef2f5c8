"""Show how far a sweep's running trials are, wherever they run."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankcaffe.terminal import Bar, note, shows_bars
from rankcaffe.training.progress import forget_progress, read_progress

# A log gets a line now and then, and a terminal a live one.
_SECONDS_BETWEEN_NOTES = 30.0
_SECONDS_BETWEEN_LOOKS = 1.0
_MOST_TIME_LOOKING = 0.01


@contextmanager
def watching(folders: list[Path], labels: dict[Path, str], bar: Bar) -> Iterator[None]:
    for folder in folders:
        forget_progress(folder)  # That of a trial that was killed.
    over = threading.Event()

    def watch() -> None:
        interval = pause = _SECONDS_BETWEEN_LOOKS if shows_bars() else _SECONDS_BETWEEN_NOTES
        while not over.wait(pause):
            start = time.monotonic()
            lines = [f"{labels[each]}: {line}" for each in folders if (line := read_progress(each))]
            bar.show_below(lines)
            for line in () if shows_bars() else lines:
                note(line)
            pause = max(interval, (time.monotonic() - start) / _MOST_TIME_LOOKING)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
