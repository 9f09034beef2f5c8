import caffe
import h5py
import numpy as np
import pytest

from support.data_sources import hdf5_data, hdf5_list, labels_of
from support.netkit import inputs, layer, net, solver


@pytest.mark.parametrize(
    ("datasets", "cause"),
    [
        ({"data": (2, 3), "label": (2,)}, r"the rows of 'data' differ in shape from .*0\.h5"),
        ({"data": (2, 2), "label": (3,)}, "'data' has 2 rows, but 'label' has 3"),
        ({"data": (2, 2)}, "it has no dataset 'label'"),
        ({"data": (2**31, 2), "label": (2**31,)}, "'data' is past the limit"),
    ],
)
def test_a_later_file_that_does_not_fit_is_refused_at_set_up(tmp_path, datasets, cause):
    source = hdf5_list(tmp_path, [2, 2])
    with h5py.File(tmp_path / "1.h5", "w") as file:
        for name, shape in datasets.items():
            file.create_dataset(name, shape, "f4")
    with pytest.raises(caffe.Error, match=rf"file '.*1\.h5': {cause}"):
        net(hdf5_data(source))


def test_empty_files_add_no_rows(tmp_path):
    assert labels_of(net(hdf5_data(hdf5_list(tmp_path, [0, 2, 0, 1, 0]), 2)), 2) == [0, 1, 2, 0]
    with pytest.raises(caffe.Error, match="hold no rows"):
        net(hdf5_data(hdf5_list(tmp_path, [0])))


def test_a_file_that_goes_missing_costs_no_rows(tmp_path):
    built = net(hdf5_data(hdf5_list(tmp_path, [1, 2]), 2))
    (tmp_path / "1.h5").rename(tmp_path / "away")
    with pytest.raises(caffe.Error, match=r"cannot open .*1\.h5"):
        built.forward()
    (tmp_path / "away").rename(tmp_path / "1.h5")
    assert labels_of(built, 2) == [0, 1, 2, 0]


def output(path, bottoms=("x", "y")):
    return layer("HDF5Output", "save", bottoms, [], f'hdf5_output_param {{ file_name: "{path}" }}')


def stored(path):
    with h5py.File(path) as file:
        return file["data"][:], file["label"][:].ravel().tolist()


def test_output_replaces_the_file_at_the_first_batch_and_appends_the_others(device, tmp_path):
    path = tmp_path / "out.h5"
    path.write_text("as before")
    built = net(inputs(x=(2, 3), y=(2,)), output(path))
    assert path.read_text() == "as before"
    rows = np.arange(18).reshape(6, 3)
    for end in (2, 4, 6):
        built.forward(x=rows[end - 2 : end], y=np.arange(end - 2, end))
        data, labels = stored(path)
        np.testing.assert_array_equal(data, rows[:end, :, None, None])
        assert labels == list(range(end))

    built.blobs["y"].reshape(2, 5)
    with pytest.raises(caffe.Error, match=r"out\.h5': a batch of 2 5 1 1 .* does not fit"):
        built.forward()
    assert len(stored(path)[0]) == 6


def test_output_holds_the_last_test_pass(tmp_path):
    text = hdf5_data(hdf5_list(tmp_path, [4]), 2) + output(tmp_path / "out.h5", ["data", "label"])
    testing = f"test_iter: 2 test_interval: 1 test_net_param {{ {text} }}"
    solver(tmp_path, inputs(x=(1,)), testing).step(3)
    assert stored(tmp_path / "out.h5")[1] == [0, 1, 2, 3]


@pytest.mark.parametrize("path", ["/dev/full", "/no/such/folder.h5"])
def test_output_that_cannot_be_written_is_an_error(path):
    with pytest.raises(caffe.Error, match=f"cannot write {path}"):
        net(inputs(x=(1,), y=(1,)), output(path)).forward()
