import caffe
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.netkit import data, net, record, write_lmdb


@pytest.mark.parametrize("phase", [caffe.TRAIN, caffe.TEST])
@pytest.mark.parametrize(
    "geometry", ["", "mirror: true", "crop_size: 19", "crop_size: 5 mirror: true"]
)
@pytest.mark.parametrize("mean", ["", "mean_value: 7", "mean_value: [1, 20, 3.5]", "mean_file"])
def test_bytes_give_what_the_stock_code_gives_for_floats(tmp_path, phase, geometry, mean):
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (6, 3, 23, 19))
    if mean == "mean_file":
        mean_blob = caffe.io.array_to_blobproto(random.uniform(0, 255, (1, 3, 23, 19)))
        (tmp_path / "mean").write_bytes(mean_blob.SerializeToString())
        mean = f'mean_file: "{tmp_path / "mean"}"'

    def batch(name, records):
        source = write_lmdb(tmp_path / name, records)
        caffe.set_random_seed(1)
        transform = f"transform_param {{ scale: 0.3 {geometry} {mean} }}"
        return net(data(source, 6, extra=transform), phase=phase).forward()["data"]

    floats = (caffe.io.array_to_datum(image.astype(float), 0) for image in images)
    assert_array_equal(
        batch("bytes", (record(image, 0) for image in images)),
        batch("floats", (datum.SerializeToString() for datum in floats)),
    )
