import dataclasses
import functools
import hashlib
import http.server
import threading

import pytest

from rankcaffe import RankcaffeError, prepare_data
from rankcaffe.data import catalogue
from support import synthetic


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serve good/mnist/ and bad/mnist/ on the loopback, with the catalogue expecting the former."""
    synthetic.write_idx(tmp_path / "www/good/mnist", 20, 7)
    synthetic.write_idx(tmp_path / "www/bad/mnist", 21, 8)
    files = sorted((tmp_path / "www/good/mnist").iterdir())
    sums = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "www")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def use(*names):
            urls = tuple(f"http://127.0.0.1:{server.server_port}/{name}/mnist/" for name in names)
            entry = dataclasses.replace(catalogue._MNIST, sha256=sums, mirrors=urls)
            monkeypatch.setattr(catalogue, "_MNIST", entry)
            monkeypatch.setenv("RANKCAFFE_MIRROR", "")
            return urls, requests

        yield use
        server.shutdown()


def test_mirrors_are_tried_in_turn_and_files_are_fetched_once(mirror):
    _, requests = mirror("gone", "bad", "good")
    assert prepare_data("mnist").counts == {"train": 20, "test": 7}
    assert [path.split("/")[1] for path in requests] == ["gone", "bad", "good"] * 4
    prepare_data("mnist", "again")
    assert len(requests) == 12


def test_a_damaged_download_is_fetched_again(mirror, tmp_path):
    _, requests = mirror("good")
    prepare_data("mnist")
    (tmp_path / "cache/rankcaffe/downloads/mnist/t10k-images-idx3-ubyte.gz").write_text("cut")
    assert prepare_data("mnist").counts == {"train": 20, "test": 7}
    assert len(requests) == 5


def test_own_mirror_replaces_the_published_ones(mirror, monkeypatch):
    (_, good), requests = mirror("bad", "good")
    monkeypatch.setenv("RANKCAFFE_MIRROR", good.removesuffix("mnist/"))
    prepare_data("mnist")
    assert {path.split("/")[1] for path in requests} == {"good"}


def test_failures_are_explained_and_nothing_is_kept(mirror, tmp_path):
    mirror("gone", "bad")
    with pytest.raises(RankcaffeError, match=r"(?s)HTTP 404.*wrong checksum"):
        prepare_data("mnist")
    assert not list((tmp_path / "cache/rankcaffe/downloads/mnist").iterdir())


def test_offline_says_which_files_to_supply():
    with pytest.raises(RankcaffeError, match=r"--source:\n  cifar-10-binary\.tar\.gz"):
        prepare_data("cifar10")
