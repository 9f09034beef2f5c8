"""The epoch that did best on the validation split, and its weights."""

import shutil
from pathlib import Path

import caffe

from rankcaffe.nets.weights import remove_folder_names
from rankcaffe.options import Values
from rankcaffe.runs.checkpoint import Checkpoint
from rankcaffe.runs.run import Run
from rankcaffe.runs.stored_job import BEST_WEIGHTS

_CANDIDATES = ".best"


class BestEpoch:
    """The weights that the saved checkpoint calls best stay until a later checkpoint is saved."""

    def __init__(self, run: Run, checkpoint: Checkpoint) -> None:
        self._run, self._checkpoint = run, checkpoint
        self._saved = checkpoint.best_iteration

    def consider(self, net: caffe.Net) -> None:
        """The net is at the end of the checkpoint's last row."""
        checkpoint = self._checkpoint
        merit, best = _merit(checkpoint.epochs[-1]), checkpoint.row_at(checkpoint.best_iteration)
        if merit and (best is None or merit > _merit(best)):
            checkpoint.best_iteration = checkpoint.iteration
            checkpoint.best_dropout_rates = checkpoint.dropout_rates
            (self._run.folder / _CANDIDATES).mkdir(exist_ok=True)
            net.save(self._file(checkpoint.iteration))
            self._remove_outdone()

    def mark_saved(self) -> None:
        self._saved = self._checkpoint.best_iteration
        self._remove_outdone()

    def has_run_out_of_patience(self) -> bool:
        """An extended run starts with all its patience."""
        patience = self._run.options.get("patience")
        since = max([self._checkpoint.best_iteration, *self._run.extended_at])
        waited = self._checkpoint.iteration - since
        # Epochs end inside batches, so N of them may take one batch less than N times one.
        return (
            patience is not None
            and waited > 0
            and waited + 1 > patience * self._run.epoch_iterations
        )

    def publish(self) -> Values | None:
        """Put the weights under their name in the run, and return their row."""
        file = self._file(self._checkpoint.best_iteration)
        if file.exists():  # Else an earlier end of this run has moved it.
            remove_folder_names(file)
            file.replace(self._run.folder / BEST_WEIGHTS)
        shutil.rmtree(file.parent, ignore_errors=True)
        return self._checkpoint.row_at(self._checkpoint.best_iteration)

    def _file(self, iteration: int) -> Path:
        return self._run.folder / _CANDIDATES / f"{iteration}.caffemodel"

    def _remove_outdone(self) -> None:
        needed = {self._file(self._saved), self._file(self._checkpoint.best_iteration)}
        for file in set((self._run.folder / _CANDIDATES).glob("*.caffemodel")) - needed:
            file.unlink()


def _merit(row: Values) -> list[float]:
    """Accuracy decides, balanced if the classes are; then the lower loss."""
    accuracy = row.get("validation_balanced_accuracy")
    if accuracy is None:
        accuracy = row.get("validation_accuracy")
    loss = row.get("validation_loss")
    return [figure for figure in (accuracy, loss and -loss) if figure is not None]
