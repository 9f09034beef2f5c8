"""Small nets and solvers for the dropout tests."""

import caffe
import numpy as np
from numpy.testing import assert_allclose


def input_layer(shape):
    dims = " ".join(f"dim: {size}" for size in shape)
    return f'layer {{ name: "x" type: "Input" top: "x" input_param {{ shape {{ {dims} }} }} }}'


def dropout_layer(fields="", name="drop", top=None):
    return f"""layer {{ name: "{name}" type: "Dropout" bottom: "x" top: "{top or name}"
                        dropout_param {{ {fields} }} }}"""


def per_node_layer(fields, name="fc", mask_top=False, extra=""):
    tops = f'top: "{name}"' + (f' top: "{name}_mask"' if mask_top else "")
    return f"""layer {{ name: "{name}" type: "PerNodeDrop" bottom: "x" {tops} {extra}
                        per_node_drop_param {{ {fields} }} }}"""


def inner_product_layer(fields, name="fc"):
    return f"""layer {{ name: "{name}" type: "InnerProduct" bottom: "x" top: "{name}"
                        inner_product_param {{ {fields} }} }}"""


def make_net(shape, *layers, phase=caffe.TRAIN):
    """A net whose input, weights and biases are seeded normals."""
    text = "\n".join(["force_backward: true", input_layer(shape), *layers])
    net = caffe.Net.from_string(text, phase)
    random = np.random.default_rng(0)
    for blob in [net.blobs["x"], *(blob for blobs in net.params.values() for blob in blobs)]:
        blob.data[...] = random.normal(size=blob.data.shape)
    return net


def make_solver(folder, net_text, fields=""):
    path = folder / "solver.prototxt"
    path.write_text(
        f"""base_lr: 0.01 lr_policy: "fixed" snapshot_prefix: "{folder / "model"}" {fields}
            net_param {{ {net_text} }}"""
    )
    return caffe.get_solver(str(path))


def seeded_forward(net, seed=1, top="fc"):
    caffe.set_random_seed(seed)
    net.forward()
    return net.blobs[top].data.copy()


def seeded_pass(net, seed=1):
    """y, dy, and the gradients of x and of the layer's blobs."""
    y = seeded_forward(net, seed)
    dy = np.random.default_rng(2).normal(size=y.shape).astype(np.float32)
    net.blobs["fc"].diff[...] = dy
    net.blobs["x"].diff[...] = np.nan
    net.clear_param_diffs()
    net.backward()
    return y, dy, [blob.diff.copy() for blob in (net.blobs["x"], *net.params["fc"])]


def assert_close(actual, expected, tolerance=1e-5):
    """Within `tolerance` of the largest expected value. NaN never passes."""
    atol = tolerance * max(np.abs(expected).max(), 1)
    assert_allclose(actual, np.reshape(expected, actual.shape), rtol=0, atol=atol, equal_nan=False)
