"""Rank-based pooling, PerNodeDrop and dropout schedules for PyTorch, on Caffe's kernels."""

from importlib.util import find_spec

if not find_spec("torch"):
    raise ModuleNotFoundError("this needs PyTorch: pip install 'rankcaffe[torch]'", name="torch")

from rankcaffe.torch.dropout import Dropout
from rankcaffe.torch.per_node_drop import PerNodeDrop
from rankcaffe.torch.pooling import GlobalRankPool2d, RankPool2d, replace_pooling
from rankcaffe.torch.schedule import DropoutSchedule

__all__ = [
    "Dropout",
    "DropoutSchedule",
    "GlobalRankPool2d",
    "PerNodeDrop",
    "RankPool2d",
    "replace_pooling",
]
