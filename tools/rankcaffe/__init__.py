"""Rank-based pooling, PerNodeDrop and scheduled dropout for Caffe, and tools to run experiments.

Names are imported on first use, since `rankcaffe --help` should not wait for Caffe.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankcaffe.data.dataset import Dataset as Dataset
    from rankcaffe.data.prepare import prepare_data as prepare_data
    from rankcaffe.environment import info as info
    from rankcaffe.errors import RankcaffeError as RankcaffeError
    from rankcaffe.errors import TrainingStopped as TrainingStopped
    from rankcaffe.export.model import export_model as export_model
    from rankcaffe.options import DataSpec as DataSpec
    from rankcaffe.options import Recipe as Recipe
    from rankcaffe.prediction.classify import Prediction as Prediction
    from rankcaffe.prediction.classify import predict as predict
    from rankcaffe.prediction.evaluation import Evaluation as Evaluation
    from rankcaffe.prediction.evaluation import evaluate as evaluate
    from rankcaffe.report.write import write_report as write_report
    from rankcaffe.runs.result import Result as Result
    from rankcaffe.runs.run import Run as Run
    from rankcaffe.sweeps.sweep import run_sweep as run_sweep
    from rankcaffe.training.prototxt_files import write_prototxt as write_prototxt
    from rankcaffe.training.start import resume as resume
    from rankcaffe.training.start import train as train
    from rankcaffe.training.start import train_solver as train_solver

_NAMES = {
    "data.dataset": ["Dataset"],
    "data.prepare": ["prepare_data"],
    "environment": ["info"],
    "errors": ["RankcaffeError", "TrainingStopped"],
    "prediction.evaluation": ["Evaluation", "evaluate"],
    "training.prototxt_files": ["write_prototxt"],
    "prediction.classify": ["Prediction", "predict"],
    "runs.result": ["Result"],
    "runs.run": ["Run"],
    "training.start": ["resume", "train", "train_solver"],
    "export.model": ["export_model"],
    "options": ["DataSpec", "Recipe"],
    "report.write": ["write_report"],
    "sweeps.sweep": ["run_sweep"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
