"""What upstream's own Python suite does not reach."""

import os

import caffe
import numpy as np
import pytest
from PIL import Image

from support.netkit import classifier, dense, images_lmdb, inputs, net, run_python, solver, weights


def test_both_constructors_take_paths(tmp_path):
    model, saved = tmp_path / "nét.prototxt", tmp_path / "wéights"
    model.write_text(inputs(x=(1, 3)) + dense("h", "x", 2))
    source = caffe.Net(model, caffe.TRAIN)
    source.save(saved)
    for loaded in (caffe.Net(model, saved, caffe.TEST), caffe.Net(model, 1, weights=saved)):
        np.testing.assert_array_equal(weights(loaded), weights(source))
    with pytest.raises(caffe.Error, match="phase must be"):
        caffe.Net(model, 2)


def test_callbacks_run_in_order_and_may_raise(tmp_path):
    training = solver(tmp_path, classifier(images_lmdb(tmp_path / "db")))
    calls = []
    training.add_callback(lambda: calls.append("start"), lambda: calls.append("ready"))
    for hook in ("before_forward", "after_forward", "before_backward", "after_backward"):
        getattr(training.net, hook)(lambda index, hook=hook: index == 1 and calls.append(hook))
    training.step(1)
    assert " ".join(calls) == (
        "start before_forward after_forward before_backward after_backward ready"
    )
    assert training.loss == training.net.blobs["loss"].data
    training.net.before_forward(lambda index: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        training.step(1)


def test_solver_types_and_parameters(tmp_path):
    training = solver(tmp_path, inputs(x=(1, 3)) + dense("h", "x", 2), type='"Adam"')
    assert isinstance(training, caffe.AdamSolver)
    training.param.base_lr = 0.25
    assert (training.lr, training.param.max_iter) == (0.25, 10)
    other = net(inputs(x=(5, 3)), dense("h", "x", 2))
    training.share_weights(other)
    assert np.shares_memory(other.params["h"][0].data, training.net.params["h"][0].data)


def test_datums_round_trip_and_are_writable():
    image = np.arange(12, dtype=np.uint8).reshape(3, 2, 2)
    back = caffe.io.datum_to_array(caffe.io.array_to_datum(image))
    np.testing.assert_array_equal(back, image)
    assert back.flags.writeable


def test_images_load_resize_and_preprocess(tmp_path):
    Image.new("RGB", (6, 4), (255, 0, 51)).save(tmp_path / "a.png")
    image = caffe.io.load_image(tmp_path / "a.png")
    np.testing.assert_allclose(image, np.tile([1, 0, 0.2], (4, 6, 1)), rtol=1e-6)
    assert caffe.io.load_image(tmp_path / "a.png", color=False).shape == (4, 6, 1)
    np.testing.assert_allclose(caffe.io.resize_image(image, (2, 3)), image[:2, :3], rtol=1e-6)
    assert caffe.io.resize_image(image[..., :2], (2, 3)).shape == (2, 3, 2)
    transformer = caffe.io.Transformer({"x": (1, 3, 4, 6)})
    transformer.set_transpose("x", (2, 0, 1))
    transformer.set_raw_scale("x", 255)
    assert transformer.preprocess("x", image)[:, 0, 0].tolist() == [255, 0, 51]
    assert image.max() == 1


def test_the_simd_target_comes_from_the_environment():
    code, last = "import caffe; print(caffe.simd_target())", caffe.simd_targets()[-1]
    assert run_python(code, env=os.environ | {"CAFFE_SIMD": last.lower()}).stdout == f"{last}\n"
    assert "no SIMD target 'MMX'" in run_python(code, env=os.environ | {"CAFFE_SIMD": "MMX"}).stderr


def test_import_loads_no_scipy():
    assert run_python("import caffe, sys; print('scipy' in sys.modules)").stdout == "False\n"
