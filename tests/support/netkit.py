"""Small nets, databases and solvers for the tests of Caffe itself."""

import subprocess
import sys
from pathlib import Path

import caffe
import lmdb
import numpy as np

BIN = Path(sys.executable).parent


def run_tool(name, *arguments, **options):
    command = [BIN / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def run_python(code, **options):
    return run_tool("python", "-c", code, **options)


def layer(kind, name, bottoms=(), tops=None, extra=""):
    wires = [f'bottom: "{blob}"' for blob in bottoms]
    wires += [f'top: "{blob}"' for blob in ([name] if tops is None else tops)]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(wires)} {extra} }}\n'


def inputs(**shapes):
    dims = " ".join(f"shape {{ dim: {list(shape)} }}" for shape in shapes.values())
    return layer("Input", "input", tops=shapes, extra=f"input_param {{ {dims} }}")


def dense(name, bottom, units):
    filler = 'weight_filler { type: "xavier" }'
    param = f"inner_product_param {{ num_output: {units} {filler} }}"
    return layer("InnerProduct", name, [bottom], extra=param)


def data(source, batch=4, param="", extra="", name="data", tops=("data", "label")):
    fields = f'source: "{source}" backend: LMDB batch_size: {batch} {param}'
    return layer("Data", name, tops=tops, extra=f"data_param {{ {fields} }} {extra}")


def net(*layers, phase=caffe.TRAIN):
    return caffe.Net.from_string("".join(layers), phase)


def record(image, label):
    return caffe.io.array_to_datum(np.asarray(image, np.uint8), int(label)).SerializeToString()


def write_lmdb(path, records):
    with lmdb.open(str(path), map_size=1 << 26) as database, database.begin(write=True) as writer:
        for index, value in enumerate(records):
            writer.put(b"%08d" % index, value)
    return path


def images_lmdb(path, count=11, classes=3):
    """Images of 1 x 6 x 6 that no library's generator can change."""
    pixels = (np.arange(count * 36).reshape(count, 1, 6, 6) ** 2 * 37 + 11) % 251
    return write_lmdb(path, (record(image, row % classes) for row, image in enumerate(pixels)))


def classifier(source, **options):
    return (
        data(source, extra="transform_param { scale: 0.004 }", **options)
        + dense("scores", "data", 3)
        + layer("SoftmaxWithLoss", "loss", ["scores", "label"])
    )


def write_solver(folder, net_text, extra="", **fields):
    fields = {"base_lr": 0.05, "lr_policy": '"fixed"', "max_iter": 10} | fields
    fields.setdefault("snapshot_prefix", f'"{folder}/run"')
    path = Path(folder, "solver.prototxt")
    settings = "".join(f"{field}: {value}\n" for field, value in fields.items())
    path.write_text(f"{settings}{extra}\nnet_param {{\n{net_text}}}\n")
    return path


def solver(folder, net_text, extra="", **fields):
    return caffe.get_solver(write_solver(folder, net_text, extra, **fields))


def weights(of_net):
    return np.concatenate([blob.data.ravel() for blobs in of_net.params.values() for blob in blobs])


def train_for_ever(solver_file):
    caffe.get_solver(solver_file).step(10**9)
