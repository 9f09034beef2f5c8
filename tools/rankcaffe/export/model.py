"""Export a run, or a deploy prototxt with its weights."""

import importlib.util
import json
from pathlib import Path

import caffe

from rankcaffe.caffe_log import caffe_log
from rankcaffe.data.dataset import MEAN
from rankcaffe.errors import RankcaffeError
from rankcaffe.export.stock import to_stock
from rankcaffe.export.trained import TrainedNet
from rankcaffe.files import write_atomically
from rankcaffe.nets import prototxt
from rankcaffe.options import PathLike, Values, choose
from rankcaffe.runs.model import ASK_FOR_CHANNEL_ORDER, Model
from rankcaffe.runs.run import require_no_run
from rankcaffe.runs.stored_job import WEIGHTS
from rankcaffe.terminal import note

_DESCRIPTION = "model.json"


def export_model(
    model: PathLike,
    out: PathLike,
    *,
    format: str = "onnx",
    weights: PathLike | None = None,
    raw_pixels: bool = False,
    channel_order: str | None = None,
) -> Path:
    """Write an ONNX file, or a folder for stock Caffe, and return its path.

    `model` is a run's folder, or a deploy prototxt that `weights` belongs to. The input is the
    deploy net's; with `raw_pixels`, an ONNX model applies the run's mean and scale itself.
    `channel_order`, rgb or bgr, is that of a database that rankcaffe did not convert.
    """
    source, target = Path(model), Path(out)
    as_onnx = choose("format", format, ("onnx", "caffe")) == "onnx"
    if as_onnx and not importlib.util.find_spec("onnx"):
        raise RankcaffeError("this format needs the onnx package: pip install onnx")
    if source.is_file() and not weights:
        raise RankcaffeError(f"{source} needs its weights: give the caffemodel after it")
    run = None if source.is_file() else Model.open(source, channel_order)
    if channel_order and not run:
        raise RankcaffeError("--channel-order needs a run: only its export describes the input")
    if raw_pixels and not (as_onnx and run and run.preprocessing):
        raise RankcaffeError("--raw-pixels needs --format onnx and a run that takes images")
    weights_file = Path(weights or source / WEIGHTS)
    with caffe_log():
        deploy = run.deploy if run else caffe.read_net(source)
        trained = TrainedNet.load(deploy, weights_file, run.output if run else None)
    description = _describe(run, raw_pixels) if run else {}

    files: dict[Path, str | bytes] = {}
    if as_onnx:
        from rankcaffe.export.onnx_model import to_onnx

        metadata = {name: json.dumps(value) for name, value in description.items()}
        files[target] = to_onnx(
            trained, metadata, run.preprocessing if run and raw_pixels else None
        )
    else:
        require_no_run(target)
        deploy, stock_weights = to_stock(trained)
        files[target / prototxt.DEPLOY] = prototxt.to_text(deploy)
        files[target / WEIGHTS] = stock_weights.SerializeToString()
        if description:
            files[target / _DESCRIPTION] = json.dumps(description, indent=2) + "\n"
        if description.get("mean") == MEAN:
            files[target / MEAN] = (source / MEAN).read_bytes()
    for path in files:
        if path.is_dir() or path.resolve() in (source.resolve(), weights_file.resolve()):
            raise RankcaffeError(f"{path} is a folder or one of the inputs: choose another --out")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    return target


def _describe(model: Model, raw_pixels: bool) -> Values:
    """What a program needs to use the model: its input is (pixels - mean) x scale."""
    description: Values = {"classes": model.run.data["classes"]} if model.run.data else {}
    description["output"] = model.output
    if prepare := model.preprocessing:
        if prepare.channel_order is None:
            note(f"the export names no channel order, since {ASK_FOR_CHANNEL_ORDER}")
        mean = MEAN if (model.run.folder / MEAN).exists() else prepare.mean[:, 0, 0].tolist()
        description |= {
            "image_shape": prepare.image_shape,
            "resize": "stretch" if prepare.decoded_by_caffe else "cover",
            "channel_order": prepare.channel_order,
            "mean": [0.0] if raw_pixels else mean,
            "scale": 1.0 if raw_pixels else prepare.scale,
        }
        if prepare.pixel_range:
            description["pixel_range"] = prepare.pixel_range
    return description
