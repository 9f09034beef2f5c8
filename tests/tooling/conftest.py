import pytest
from typer.testing import CliRunner

import rankcaffe
from rankcaffe import DataSpec, Recipe
from rankcaffe.cli.commands import app
from support import synthetic


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # No test may reach a real mirror: nothing listens on this port.
    monkeypatch.setenv("RANKCAFFE_MIRROR", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def cli():
    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """200 training and 53 test images of 16 x 16, converted."""
    folder = tmp_path_factory.mktemp("digits")
    synthetic.write_idx(folder / "raw")
    rankcaffe.prepare_data(DataSpec("mnist", folder / "raw"), folder / "data")
    return DataSpec("mnist", folder / "data")


@pytest.fixture(scope="session")
def animals(tmp_path_factory):
    """A finished run on an image folder, with a mean, a crop and a schedule; and that folder."""
    folder = tmp_path_factory.mktemp("animals")
    synthetic.write_folder(folder / "images")
    rankcaffe.prepare_data(DataSpec("folder", folder / "images"), folder / "data")
    recipe = Recipe(
        arch="paper",
        pool="rankweighting",
        dropout_schedule="0:0.25",
        crop=17,
        epochs=12,
        batch_size=5,
        learning_rate=0.003,
    )
    rankcaffe.train(DataSpec("folder", folder / "data"), recipe, out=folder / "run")
    return folder / "run", folder / "images"
