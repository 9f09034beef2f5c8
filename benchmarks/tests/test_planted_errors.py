"""The checks of the inference and training suites pass right results, and fail wrong ones."""

import pytest
import torch

from benchmarks import inference, training
from benchmarks.harness import WrongResult, check_scores
from benchmarks.peers.nets import Twin
from benchmarks.workloads import Workload, on_stock_engines
from rankcaffe import Recipe

LENET = Workload("mnist", Recipe(arch="lenet"))
RACES = {
    "inference": lambda: inference._race(LENET, 3),
    "inference of one image": lambda: inference._race(LENET, 1),
    "training": lambda: training._race(LENET, stock=True),
}
each_race = pytest.mark.parametrize("race", RACES)


@pytest.fixture(autouse=True)
def plant(monkeypatch):
    """Stands in for torch.compile, which is slow. `plant(f)` passes its scores through f."""

    def set_error(error):
        def compiled(method, **options):
            twin = method.__self__
            twin.scores = lambda x: error(Twin.scores(twin, x))
            return method

        monkeypatch.setattr(torch, "compile", compiled)

    set_error(lambda scores: scores)
    return set_error


@each_race
def test_right_results_pass(race):
    assert RACES[race]().check() is None


def test_a_net_that_whitens_has_scores_to_compare():
    assert inference._race(Workload("cifar10", Recipe(arch="nin")), 1).check() is None


@each_race
@pytest.mark.parametrize("error", [lambda x: x * 0, lambda x: x * 1.001], ids=["constant", "0.1%"])
def test_wrong_scores_fail(plant, race, error):
    plant(error)
    with pytest.raises(WrongResult, match="scores of PyTorch compiled"):
        RACES[race]().check()


def test_wrong_gradients_fail_though_the_scores_are_right(plant):
    plant(lambda scores: scores + 0.01 * (scores - scores.detach()))
    with pytest.raises(WrongResult, match="gradient of PyTorch compiled"):
        RACES["training"]().check()


@each_race
def test_a_wrong_layer_in_caffe_fails(monkeypatch, race):
    def leaky(definition):
        net = on_stock_engines(definition)
        next(layer for layer in net.layer if layer.type == "ReLU").relu_param.negative_slope = 0.01
        return net

    for suite in (inference, training):
        monkeypatch.setattr(suite, "on_stock_engines", leaky)
    with pytest.raises(WrongResult, match="scores of engine: CAFFE"):
        RACES[race]().check()


def test_scores_that_ignore_the_image_or_show_nothing_fail():
    with pytest.raises(WrongResult, match="less their mean"):
        check_scores("scores", [[1, 2], [1, 2]], [[1, 2], [1.00001, 2]])
    with pytest.raises(WrongResult, match="a constant would pass"):
        check_scores("scores", [[0.1, 0.1]], [[0.1, 0.1]])
