"""Rank-based pooling, PerNodeDrop and scheduled dropout for Caffe, and tools to run experiments.

Names are imported on first use, since `rankcaffe --help` should not wait for Caffe.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rankcaffe.data.dataset import Dataset as Dataset
    from rankcaffe.data.prepare import prepare_data as prepare_data
    from rankcaffe.environment import info as info
    from rankcaffe.errors import RankcaffeError as RankcaffeError
    from rankcaffe.errors import TrainingStopped as TrainingStopped
    from rankcaffe.experiments.evaluation import Evaluation as Evaluation
    from rankcaffe.experiments.evaluation import evaluate as evaluate
    from rankcaffe.experiments.plain_caffe import write_prototxt as write_prototxt
    from rankcaffe.experiments.prediction import Prediction as Prediction
    from rankcaffe.experiments.prediction import predict as predict
    from rankcaffe.experiments.run import Result as Result
    from rankcaffe.experiments.run import Run as Run
    from rankcaffe.experiments.training import resume as resume
    from rankcaffe.experiments.training import train as train
    from rankcaffe.experiments.training import train_solver as train_solver
    from rankcaffe.export.model import export_model as export_model
    from rankcaffe.options import DataSpec as DataSpec
    from rankcaffe.options import Recipe as Recipe
    from rankcaffe.report.write import write_report as write_report
    from rankcaffe.sweeps.sweep import run_sweep as run_sweep

_NAMES = {
    "data.dataset": ["Dataset"],
    "data.prepare": ["prepare_data"],
    "environment": ["info"],
    "errors": ["RankcaffeError", "TrainingStopped"],
    "experiments.evaluation": ["Evaluation", "evaluate"],
    "experiments.plain_caffe": ["write_prototxt"],
    "experiments.prediction": ["Prediction", "predict"],
    "experiments.run": ["Result", "Run"],
    "experiments.training": ["resume", "train", "train_solver"],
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

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
