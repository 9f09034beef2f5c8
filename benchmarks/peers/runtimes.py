"""A Caffe net in ONNX Runtime and in OpenVINO, in float32 and on Caffe's number of threads."""

from collections.abc import Callable, Mapping

import caffe
import onnxruntime
import openvino
from caffe.proto.caffe_pb2 import NetParameter
from numpy.typing import ArrayLike

from rankcaffe.export.onnx_model import to_onnx
from rankcaffe.export.trained import TrainedNet


def runtimes(
    definition: NetParameter, net: caffe.Net
) -> dict[str, Callable[[], Mapping[str, ArrayLike]]]:
    """Each scores the images that `net` holds now. Both are told the batch size beforehand."""
    model, images = (
        to_onnx(TrainedNet(definition, net, ["scores"]), {}, None),
        net.blobs["data"].data.copy(),
    )

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = caffe.threads()
    options.add_free_dimension_override_by_name("batch", len(images))
    # Its threads spin during a run as by default, but not on into the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    core = openvino.Core()
    graph = core.read_model(model)
    graph.reshape(images.shape)
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": caffe.threads(),
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return {
        "runtime: ONNX Runtime": lambda: {"scores": session.run(None, {"data": images})[0]},
        "runtime: OpenVINO": lambda: {"scores": request.infer([images], share_inputs=True)[0]},
    }
