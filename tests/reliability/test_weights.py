import caffe
import numpy as np
import pytest

from support.netkit import dense, inputs, layer, net, solver, weights


def two_layers(first="a", second="b"):
    return inputs(x=(1, 3)) + dense(first, "x", 4) + dense(second, first, 2)


@pytest.fixture(params=["save", "save_hdf5"])
def save(request, tmp_path):
    def saved(text, name="weights"):
        built = net(text)
        getattr(built, request.param)(tmp_path / name)
        return built, tmp_path / name

    return saved


def test_a_full_match_is_silent(save, capfd):
    source, file = save(two_layers())
    target = net(two_layers())
    target.copy_from(file)
    np.testing.assert_array_equal(weights(target), weights(source))
    assert capfd.readouterr().err == ""


def test_a_partial_match_lists_the_rest(save, capfd):
    source, file = save(two_layers())
    target = net(two_layers(second="head"))
    target.copy_from(file)
    np.testing.assert_array_equal(target.params["a"][0].data, source.params["a"][0].data)
    assert capfd.readouterr().err.endswith("leaves these layers untrained: head\n")


def test_no_match_is_an_error(save):
    with pytest.raises(caffe.Error, match="no saved layer is named like one of c, d"):
        net(two_layers("c", "d")).copy_from(save(two_layers())[1])


def test_a_cut_file_is_an_error(save):
    _, file = save(two_layers())
    whole = file.read_bytes()
    for size in (0, 10, len(whole) - 1):
        file.write_bytes(whole[:size])
        with pytest.raises(caffe.Error, match=f"weights '{file}'"):
            net(two_layers()).copy_from(file)
    with pytest.raises(caffe.Error, match="No such file"):
        net(two_layers()).copy_from(file.with_name("gone"))


def test_several_files_fill_a_net_together(save, tmp_path, capfd):
    (_, first), (_, second) = save(two_layers("a", "x1"), "1"), save(two_layers("x2", "b"), "2")
    test_net = inputs(x=(1, 3)) + dense("a", "x", 4)
    extra = f'weights: "{first}, {second}" test_net_param {{ {test_net} }}'
    solver(tmp_path, two_layers(), extra, test_iter=1, test_interval=1)
    assert "untrained" not in capfd.readouterr().err


def test_a_layer_that_shares_loaded_weights_is_not_listed(save, capfd):
    def shared(name):
        param = 'param { name: "w" } inner_product_param { num_output: 2 bias_term: false }'
        return layer("InnerProduct", name, ["x"], extra=param)

    _, file = save(inputs(x=(1, 3)) + shared("a"))
    net(inputs(x=(1, 3)), shared("a"), shared("twin")).copy_from(file)
    assert "untrained" not in capfd.readouterr().err


def test_saving_goes_through_a_link_and_keeps_the_mode(save, tmp_path):
    real = tmp_path / "real"
    real.touch(0o600)
    (tmp_path / "link").symlink_to(real)
    save(two_layers(), "link")
    assert (tmp_path / "link").is_symlink()
    assert real.stat().st_size > 0
    assert real.stat().st_mode & 0o777 == 0o600
