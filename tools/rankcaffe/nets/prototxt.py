"""Caffe's text files: their names in a run, and how they are written."""

from google.protobuf import text_format
from google.protobuf.message import Message

NET = "train_test.prototxt"
SOLVER = "solver.prototxt"
DEPLOY = "deploy.prototxt"
SNAPSHOT_PREFIX = "snapshots/model"


def to_text(message: Message) -> str:
    return text_format.MessageToString(message, as_utf8=True)
