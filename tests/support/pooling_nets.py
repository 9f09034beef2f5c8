"""Pooling problems for Hypothesis, and Caffe's Pooling layer run on them."""

import caffe
import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from rankcaffe.reference.pooling import METHODS
from support.pooling_cases import SEED, draw_pair, draw_pooling, draw_problem


@st.composite
def problems(draw, kernels=(1, 2, 2, 3, 3, 3, 4, 5, 7), sizes=(1, 20), planes=(1, 3, 17, 40)):
    def choose(options):
        return draw(st.sampled_from(options))

    kernel = draw_pair(choose, kernels) if choose(range(8)) else None
    pooling = draw_pooling(choose, choose(METHODS), kernel, (1, 2, 2, 3, max(kernels)))
    problem = draw_problem(choose, pooling, sizes, planes)
    assume(min(pooling.output_size(problem.shape[2:])) > 0)
    return problem


def fields(pooling):
    text = f"""pool: {pooling.method} round_mode: {pooling.round_mode} p_a: {pooling.p_a}
        select_num: {pooling.select_num}
        normalize_weights: {str(pooling.normalize_weights).lower()}"""
    if pooling.kernel is None:
        return text + " global_pooling: true"
    for name in ("kernel", "stride", "pad"):
        text += " {0}_h: {1} {0}_w: {2}".format(name, *getattr(pooling, name))
    return text


def make_net(pooling_fields, shape, train=True, tops=("y",), then=""):
    dims = " ".join(f"dim: {n}" for n in shape)
    top_fields = " ".join(f'top: "{top}"' for top in tops)
    return caffe.Net.from_string(
        f"""force_backward: true
        layer {{ name: "x" type: "Input" top: "x" input_param {{ shape {{ {dims} }} }} }}
        layer {{ name: "squeeze" type: "Pooling" bottom: "x" {top_fields}
                 pooling_param {{ {pooling_fields} }} }} {then}""",
        caffe.TRAIN if train else caffe.TEST,
    )


def run_net(net, x, output_diff):
    """Both passes, with everything that they must write, or not read, poisoned first."""
    net.blobs["x"].data[...] = x
    net.blobs["x"].diff[...] = net.blobs["y"].data[...] = np.nan
    caffe.set_random_seed(SEED)
    y = net.forward()["y"].copy()
    net.blobs["y"].data[...] = np.nan
    net.blobs["y"].diff[...] = output_diff
    net.backward()
    return y, net.blobs["x"].diff.copy()


def run_layer(problem, x, output_diff):
    return run_net(make_net(fields(problem.pooling), x.shape, problem.train), x, output_diff)
