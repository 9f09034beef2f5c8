"""`fast` and `resnet18`: their layers, their defaults, and PyTorch's weights."""

import itertools
from pathlib import Path

import caffe
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file, save_file
from torch.nn import functional as F

import rankcaffe
from rankcaffe import Dataset, DataSpec, RankcaffeError, Recipe, Run
from rankcaffe.nets import pretrained, prototxt, surgery
from rankcaffe.nets.architectures import fitted
from rankcaffe.nets.generate import generate
from rankcaffe.options import HEADS, POOLS
from rankcaffe.training.fine_tuning import with_weights
from support import synthetic


def described(shape=(3, 32, 32), classes=4, count=1000):
    names = list(map(str, range(classes)))
    return Dataset(
        Path("absent"), {"dataset": "cifar10"}, shape, names, {"train": count, "test": 8}
    )


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 9), (2, 49, 49), (3, 97, 130), (3, 400, 400)])
def test_fast_has_the_same_weights_at_any_size_and_works_on_small_planes(shape):
    net = surgery.instantiate(generate(described(shape), Recipe("fast"), []).deploy)
    assert net.forward()["prob"].shape == (1, 4)
    assert net.blobs["conv1"].shape[2] <= 48
    usual = generate(described((shape[0], 32, 32)), Recipe("fast"), []).deploy
    sizes = [
        {name: blobs[0].count for name, blobs in each.params.items()}
        for each in (net, surgery.instantiate(usual))
    ]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize(("pool", "head"), list(zip(POOLS, itertools.cycle(HEADS))))
@pytest.mark.parametrize("arch", ["fast", "resnet18"])
def test_every_pooling_method_and_head_is_exported(arch, pool, head):
    recipe = Recipe(arch, pool, head=head, pool_layers="pool1,global_pool")
    deploy = generate(described((3, 36, 36)), recipe, []).deploy
    pools = {each.name: each.pooling_param for each in deploy.layer if each.type == "Pooling"}
    assert (
        pools["global_pool"].pool
        == pools["pool1"].pool
        == getattr(caffe.params.Pooling, pool.upper())
    )
    del deploy.layer[-1]
    Path("net.prototxt").write_text(prototxt.to_text(deploy))
    net, random = surgery.instantiate(deploy), np.random.default_rng(0)
    for name in (name for name in net.params if name.endswith("_bn")):
        mean, variance, weight = (blob.data for blob in net.params[name])
        mean[...], weight[...] = random.normal(0, 0.1, mean.shape), 2
        variance[...] = random.uniform(1, 3, variance.shape)
    net.save("net.caffemodel")
    rankcaffe.export_model("net.prototxt", "net.onnx", weights="net.caffemodel")
    images = random.normal(size=(1, 3, 36, 36)).astype(np.float32)
    expected = net.forward(data=images)["scores"]
    [exported] = onnxruntime.InferenceSession("net.onnx").run(None, {"data": images})
    np.testing.assert_allclose(exported, expected, atol=1e-4 * np.abs(expected).max())


def test_rank_average_takes_half_of_a_global_window():
    recipe = Recipe("resnet18", "rankave", pool_layers="global_pool")
    layers = {each.name: each for each in generate(described((3, 224, 224)), recipe, []).net.layer}
    assert layers["global_pool"].pooling_param.select_num == 25
    assert layers["pool1"].pooling_param.pool == caffe.params.Pooling.MAX


def test_a_small_set_gets_enough_steps_and_given_options_stay():
    for count in (300, 720, 2_400, 9_000, 50_000):
        assert generate(described(count=count), Recipe("fast"), []).solver.max_iter >= 1200
    recipe = fitted(Recipe("fast", epochs=3, cutout=0, mirror=False), described())
    assert (recipe.epochs, recipe.cutout, recipe.mirror, recipe.translate) == (3, 0, False, 4)


def test_fast_is_the_default_for_a_folder_alone_and_learns(cli, digits):
    synthetic.write_folder(Path("in"), side=8)
    printed = cli(
        "train", "folder", "--source", "in", "--epochs", 15, "--out", "run", "--no-mirror"
    )
    assert "recipe: arch fast, epochs 15" in printed.stderr
    assert Run.open("run").result().test_accuracy == 1
    rankcaffe.write_prototxt(digits, out="nets")
    assert caffe.read_net("nets/train_test.prototxt").name == "mnist-paper-max"


@pytest.mark.parametrize(("sides", "mirrors"), [(("left", "right"), False), (("up", "down"), True)])
def test_images_are_not_mirrored_where_that_changes_their_class(sides, mirrors):
    halves = {"left": np.s_[:, :4], "right": np.s_[:, 4:], "up": np.s_[:4], "down": np.s_[4:]}
    random = np.random.default_rng(0)
    for side, number in itertools.product(sides, range(12)):
        pixels = random.integers(0, 100, (8, 8), np.uint8)
        pixels[halves[side]] += 100
        Path("in", side).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"in/{side}/{number}.png")
    dataset = rankcaffe.prepare_data(DataSpec("folder", "in"))
    assert fitted(Recipe(), dataset).mirror is mirrors


def pytorch_scores(tensors, pixels):
    """ResNet-18 as timm defines it, on RGB bytes."""
    weights = {name: torch.tensor(array) for name, array in tensors.items()}

    def unit(x, convolution, norm, stride=1):
        filters = weights[f"{convolution}.weight"]
        x = F.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = (torch.tensor(pixels) / 255 - mean) / deviation
    x = F.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, block in itertools.product((1, 2, 3, 4), (0, 1)):
        at, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
        y = unit(unit(x, f"{at}.conv1", f"{at}.bn1", stride).relu(), f"{at}.conv2", f"{at}.bn2")
        x = (
            y + (unit(x, f"{at}.downsample.0", f"{at}.downsample.1", 2) if stride > 1 else x)
        ).relu()
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"]).numpy()


def our_scores(weights, pixels, classes):
    dataset = described(pixels.shape[1:], classes)
    job = with_weights(generate(dataset, Recipe("resnet18"), []), str(weights), dataset)
    net, transform = surgery.instantiate(job.deploy), job.test_net().layer[0].transform_param
    net.copy_from(job.solver.weights[0])
    net.blobs["data"].reshape(*pixels.shape)
    net.forward(data=(pixels - np.reshape(transform.mean_value, (-1, 1, 1))) * transform.scale)
    return net.blobs["scores"].data.copy()


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory):
    random, tensors = np.random.default_rng(0), {}

    def unit(convolution, norm, *shape):
        tensors[f"{convolution}.weight"] = (
            random.standard_normal(shape, "f") / np.prod(shape[1:]) ** 0.5
        )
        for part in ("running_mean", "bias", "running_var", "weight"):
            low = 0.5 if part in ("running_var", "weight") else -0.5
            tensors[f"{norm}.{part}"] = random.uniform(low, low + 1, shape[0])

    unit("conv1", "bn1", 64, 3, 7, 7)
    for stage, block in itertools.product((1, 2, 3, 4), (0, 1)):
        at, filters = f"layer{stage}.{block}", 32 << stage
        inputs = filters // 2 if stage > 1 and block == 0 else filters
        unit(f"{at}.conv1", f"{at}.bn1", filters, inputs, 3, 3)
        unit(f"{at}.conv2", f"{at}.bn2", filters, filters, 3, 3)
        if inputs != filters:
            unit(f"{at}.downsample.0", f"{at}.downsample.1", filters, inputs, 1, 1)
    tensors |= {"fc.weight": random.normal(0, 0.04, (5, 512)), "fc.bias": random.normal(size=5)}
    path = tmp_path_factory.mktemp("weights") / "model.safetensors"
    save_file({name: array.astype(np.float32) for name, array in tensors.items()}, path)
    return path


def test_resnet18_scores_as_pytorch_does(random_weights):
    pixels = np.random.default_rng(1).integers(0, 256, (2, 3, 70, 64), np.uint8)
    expected = pytorch_scores(load_file(random_weights), pixels)
    np.testing.assert_allclose(our_scores(random_weights, pixels, 5), expected, atol=1e-4)


@pytest.mark.slow
def test_resnet18_scores_as_pytorch_does_on_the_hubs_weights():
    pixels, _ = synthetic.learnable(2, (3, 224, 224))
    expected = pytorch_scores(load_file(pretrained._download()), pixels)
    np.testing.assert_allclose(our_scores("imagenet", pixels, 1000), expected, atol=1e-4)


def test_imagenet_comes_from_the_hub_and_takes_grey_images(
    cli, digits, random_weights, monkeypatch
):
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *names: asked.append(names) or random_weights
    )
    options = ("--source", digits.source, "--weights", "ImageNet", "--out", "nets")
    assert "yours have 16: --size 128" in cli("prototxt", "mnist", *options).stderr
    assert asked == [("timm/resnet18.a1_in1k", "model.safetensors")]
    assert Path("nets/resnet18.caffemodel").exists()
    net, tensors = caffe.get_solver("nets/solver.prototxt").net, load_file(random_weights)
    assert net.params["scores"][0].data.shape == (10, 512)
    assert (net.params["layer4_1_conv2"][0].data == tensors["layer4.1.conv2.weight"]).all()
    summed = tensors["conv1.weight"].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(net.params["conv1"][0].data, summed, atol=0.01)


def test_weights_that_cannot_be_had_are_explained(digits, monkeypatch):
    def offline(*_):
        raise OSError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    Path("model.pth").touch()
    Path("text.safetensors").write_text("<html>")
    save_file({"head.weight": np.zeros(1)}, "other.safetensors")
    for recipe, message in [
        (Recipe(weights="imagenet"), "give its model.safetensors as --weights: no route"),
        (Recipe("fast", weights="imagenet"), "for --arch resnet18 only"),
        (Recipe(weights="text.safetensors"), "cannot read .*text.safetensors"),
        (Recipe(weights="other.safetensors"), "is no ResNet-18: it has no tensor 'conv1.weight'"),
        (Recipe(weights="model.pth"), "save its state_dict with safetensors"),
        (Recipe(weights="absent"), "do not exist: give imagenet, a run's folder"),
    ]:
        with pytest.raises(RankcaffeError, match=message):
            rankcaffe.train(digits, recipe, out="run")
    assert not Path("run").exists()
