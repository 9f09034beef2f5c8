"""Entry points of Caffe's command-line tools."""

import ctypes
import os
import runpy
import signal
import sys
from functools import partial
from pathlib import Path

from caffe import Error

_PACKAGE = Path(__file__).parent


def _run_tool(name: str) -> int:
    # Python's handler would only run once the tool has returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    words = [os.fsencode(word) for word in sys.argv]
    argv = (ctypes.c_char_p * (len(words) + 1))(*words)
    return int(ctypes.CDLL(f"{_PACKAGE}/tool_{name}.so").__wrap_main(len(words), argv))


def _run_script(path: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # So that `| head` ends it quietly.
    try:
        runpy.run_path(str(_PACKAGE / path), run_name="__main__")
    # pydot reports a failure of Graphviz as an AssertionError.
    except (Error, OSError, EOFError, ValueError, AssertionError) as error:
        sys.exit(f"error: {error}")


caffe = partial(_run_tool, "caffe")
compute_image_mean = partial(_run_tool, "compute_image_mean")
convert_cifar_data = partial(_run_tool, "convert_cifar_data")
convert_imageset = partial(_run_tool, "convert_imageset")
convert_mnist_data = partial(_run_tool, "convert_mnist_data")
convert_mnist_siamese_data = partial(_run_tool, "convert_mnist_siamese_data")
extract_features = partial(_run_tool, "extract_features")
upgrade_net_proto_binary = partial(_run_tool, "upgrade_net_proto_binary")
upgrade_net_proto_text = partial(_run_tool, "upgrade_net_proto_text")
upgrade_solver_proto_text = partial(_run_tool, "upgrade_solver_proto_text")
draw_net = partial(_run_script, "scripts/draw_net.py")
parse_log = partial(_run_script, "training_log.py")
summarize = partial(_run_script, "scripts/summarize.py")
