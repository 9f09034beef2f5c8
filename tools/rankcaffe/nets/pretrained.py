"""Turn PyTorch's ResNet-18 weights, in timm's and torchvision's names, into a caffemodel."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import platformdirs
from caffe.proto.caffe_pb2 import NetParameter
from numpy.typing import NDArray

from rankcaffe.errors import RankcaffeError
from rankcaffe.files import file_digest, short_hash, write_atomically
from rankcaffe.nets.modern_nets import STATISTICS_KEPT
from rankcaffe.options import IMAGENET

MEAN_PIXEL = (123.675, 116.28, 103.53)
SCALE = 1 / (255 * 0.226)
_DEVIATIONS = np.array([0.229, 0.224, 0.225])
_HUB_MODEL = "timm/resnet18.a1_in1k"
_CONVERSION_VERSION = 1
_MISSING_EXTRA = (
    "these weights need the `pretrained` extra: pip install huggingface_hub safetensors"
)

_Tensors = dict[str, NDArray[np.float32]]


def is_pytorchs(weights: str) -> bool:
    return weights == IMAGENET or weights.lower().endswith(".safetensors")


def converted(weights: str, net: NetParameter, channels: int) -> Path:
    """Return a caffemodel for the net, in the cache. It has the classifier if that fits."""
    source = _download() if weights == IMAGENET else Path(weights)
    classifier = next(layer for layer in net.layer if layer.name == "scores")
    classes = classifier.inner_product_param.num_output or classifier.per_node_drop_param.num_output
    key = short_hash([_CONVERSION_VERSION, file_digest(source), channels, classes])
    path = platformdirs.user_cache_path("rankcaffe") / "weights" / key / "resnet18.caffemodel"
    if not path.exists():
        saved = NetParameter()
        try:
            for name, arrays in _layers(_read(source), net, channels, classes):
                layer = saved.layer.add(name=name)
                for array in arrays:
                    layer.blobs.add(data=array.ravel().tolist()).shape.dim[:] = array.shape
        except KeyError as error:
            raise RankcaffeError(f"{source} is no ResNet-18: it has no tensor {error}") from None
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, saved.SerializeToString())
    return path


def _download() -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise RankcaffeError(_MISSING_EXTRA) from None
    try:
        return Path(hf_hub_download(_HUB_MODEL, "model.safetensors"))
    except Exception as error:  # Its HTTP library, and so its errors, differ between releases.
        raise RankcaffeError(
            f"cannot fetch {_HUB_MODEL} from the Hugging Face hub, so give its model.safetensors "
            f"as --weights: {error}"
        ) from error


def _read(path: Path) -> _Tensors:
    try:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file
    except ImportError:
        raise RankcaffeError(_MISSING_EXTRA) from None
    try:
        stored = load_file(path)
    except (SafetensorError, TypeError) as error:
        raise RankcaffeError(f"cannot read {path}: {error}") from error
    # DataParallel and torch.compile put a word before each name.
    tensors = {re.sub(r"^((module|model|_orig_mod)\.)+", "", k): v for k, v in stored.items()}
    if any(name.startswith("layer1.2.") for name in tensors):
        raise RankcaffeError(f"{path} is a deeper net than ResNet-18")
    return {name: array.astype(np.float32) for name, array in tensors.items()}


def _layers(
    tensors: _Tensors, net: NetParameter, channels: int, classes: int
) -> Iterator[tuple[str, list[NDArray[np.float32]]]]:
    for name in (layer.name for layer in net.layer if layer.type == "Convolution"):
        theirs = name.replace("_", ".").replace("shortcut", "downsample.0")
        norm = theirs.replace("conv", "bn").replace("downsample.0", "downsample.1")
        filters = tensors[f"{theirs}.weight"]
        yield name, [_for_our_input(filters, channels) if name == "conv1" else filters]
        # Caffe stores sums and their weight. At its limit, that gives PyTorch's running average.
        weight = np.array([1 / (1 - STATISTICS_KEPT)], np.float32)
        sums = [tensors[f"{norm}.running_{part}"] * weight for part in ("mean", "var")]
        yield f"{name}_bn", [*sums, weight]
        yield f"{name}_scale", [tensors[f"{norm}.weight"], tensors[f"{norm}.bias"]]
    if len(tensors.get("fc.bias", ())) == classes:
        yield "scores", [tensors["fc.weight"], tensors["fc.bias"]]


def _for_our_input(filters: NDArray[np.float32], channels: int) -> NDArray[np.float32]:
    """Caffe has one scale for all channels. Other channels than RGB count as shares of grey."""
    if filters.shape[1] == 3:
        filters = (filters / (255 * SCALE * _DEVIATIONS).reshape(3, 1, 1)).astype(np.float32)
    if filters.shape[1] != channels:
        filters = (filters.sum(axis=1, keepdims=True) / channels).repeat(channels, axis=1)
    return filters
