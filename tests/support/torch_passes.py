"""One layer's forward and backward pass, and the same in PyTorch in float64."""

import numpy as np
import torch

from support.netkit import inputs, layer, net


def one_layer(kind, shape, param, in_place=False, scale=1):
    """A net with seeded input, parameters and parameter gradients."""
    tops = ["x" if in_place else "y"]
    made = net("force_backward: true\n", inputs(x=shape), layer(kind, "it", ["x"], tops, param))
    random = np.random.default_rng(0)
    made.blobs["x"].data[...] = scale * random.normal(size=shape)
    for blob in made.params.get("it", []):
        blob.data[...] = random.normal(size=blob.data.shape)
        blob.diff[...] = random.normal(size=blob.data.shape)
    return made


def top_diff(shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def caffe_pass(of_net):
    """The output, then the gradients of the input and of the parameters."""
    x, y = of_net.blobs["x"], of_net.blobs[of_net.top_names["it"][0]]
    if "y" in of_net.blobs:
        y.data[...] = np.nan
    of_net.forward()
    output = y.data.copy()
    x.diff[...] = np.nan
    y.diff[...] = top_diff(output.shape)
    of_net.backward()
    return [output, *(blob.diff.copy() for blob in (x, *of_net.params.get("it", [])))]


def torch_pass(of_net, function):
    """What `caffe_pass` should give next. Parameter gradients add to those in the net."""
    blobs = [of_net.blobs["x"], *of_net.params.get("it", [])]
    leaves = [torch.tensor(blob.data, dtype=torch.float64, requires_grad=True) for blob in blobs]
    output = function(*leaves)
    output.backward(torch.tensor(top_diff(output.shape)))
    added = [leaf.grad.numpy() + blob.diff for leaf, blob in zip(leaves, blobs, strict=True)]
    return [output.detach().numpy(), leaves[0].grad.numpy(), *added[1:]]


def assert_all_close(actual, expected, tolerance=1e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        atol = tolerance * max(np.abs(theirs).max(), 1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol, equal_nan=False)


def assert_matches_torch(of_net, function):
    expected = torch_pass(of_net, function)
    assert_all_close(caffe_pass(of_net), expected)
