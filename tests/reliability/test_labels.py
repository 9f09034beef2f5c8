import caffe
import numpy as np
import pytest

from support.netkit import inputs, layer, net

SCORERS = ["SoftmaxWithLoss", "HingeLoss", "Accuracy", "MultinomialLogisticLoss"]


def score(kind, scores, labels, extra=""):
    scores, labels = np.float32(scores), np.float32(labels)
    scorer = layer(kind, "judge", ["x", "y"], extra=extra)
    return net(inputs(x=scores.shape, y=labels.shape), scorer).forward(x=scores, y=labels)["judge"]


@pytest.mark.parametrize("kind", SCORERS)
@pytest.mark.parametrize("label", [3, -1, 1.5, np.nan, 1e20])
def test_a_bad_label_is_named_with_its_range_and_layer(device, kind, label):
    with pytest.raises(caffe.Error, match=r"layer 'judge': label .* \(element 1\).*\[0, 2\]"):
        score(kind, [[0.2, 0.3, 0.5]] * 2, [0, label])


def test_infogain_and_embed_check_their_indices(device):
    gain = layer("InfogainLoss", "judge", ["x", "y", "h"])
    gains = net(inputs(x=(1, 3), y=(1,), h=(1, 1, 3, 3)), gain)
    gains.blobs["y"].data[...] = 3
    with pytest.raises(caffe.Error, match="label 3"):
        gains.forward()
    table = layer("Embed", "table", ["x"], extra="embed_param { input_dim: 4 num_output: 2 }")
    with pytest.raises(caffe.Error, match=r"layer 'table': index 4 .*\[0, 3\]"):
        net(inputs(x=(1,)), table).forward(x=np.float32([4]))


@pytest.mark.parametrize("ignored", [-1, 255])
def test_the_ignored_label_still_works(device, ignored):
    scores, labels = [[0, 0, np.log(2)], [5, 0, 0]], [2, ignored]
    loss = score("SoftmaxWithLoss", scores, labels, f"loss_param {{ ignore_label: {ignored} }}")
    assert loss == pytest.approx(np.log(2))
    assert score("Accuracy", scores, labels, f"accuracy_param {{ ignore_label: {ignored} }}") == 1


@pytest.mark.parametrize("top_k", [1, 2, 3])
@pytest.mark.parametrize("scores", [[np.nan] * 3, [np.nan, 0, 0], [9, np.nan, 0], [9, 0, np.nan]])
def test_nan_is_never_correct(device, top_k, scores):
    extra = f"accuracy_param {{ top_k: {top_k} }}"
    assert score("Accuracy", [scores, [9, 0, 0]], [0, 0], extra) == 0.5


@pytest.mark.parametrize("kind", ["SoftmaxWithLoss", "HingeLoss", "MultinomialLogisticLoss"])
def test_a_loss_does_not_hide_nan(device, kind):
    assert np.isnan(score(kind, [[np.nan, 0.5, 0.5]], [0]))
