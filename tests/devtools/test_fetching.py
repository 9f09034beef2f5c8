"""Fetching a pinned source, from a local server and an apt that is a script."""

import functools
import http.server
import threading
import tomllib
from types import SimpleNamespace

import pytest

from devtools.debian_source import Pin
from devtools.project import Project, SetupError
from devtools.series import upstream
from devtools.setup import lean_opencv


@pytest.fixture
def site(project, tmp_path, monkeypatch):
    """Serves the tarball, which then exists nowhere else. The machine has no apt."""
    folder, asked = tmp_path / "site", []
    folder.mkdir()
    (project.patches / "caffe.tar.gz").rename(folder / "good")
    (folder / "other").write_text("other")
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path[1:])
            if self.path == "/garbled":
                self.wfile.write(b"no HTTP\r\n")
            else:
                super().do_GET()

    def set_homes(*names):
        homes = [f"{dead if name == 'dead' else url}/{name}" for name in names]
        with (project.patches / "upstream.toml").open("a") as pin:
            pin.write(f"homes = {homes}\n")
        return homes

    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as closed:
        dead = f"http://127.0.0.1:{closed.server_port}"
        server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    with server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield SimpleNamespace(url=url, folder=folder, asked=asked, set_homes=set_homes)
        server.shutdown()


def test_the_homes_are_tried_in_order_until_one_has_the_pinned_bytes(project, site):
    site.set_homes("dead", "gone", "garbled", "other", "good", "never")
    cached = upstream.locate(project)
    assert list(cached.parent.iterdir()) == [cached]
    assert upstream.locate(project).read_bytes() == (site.folder / "good").read_bytes()
    assert site.asked == ["gone", "garbled", "other", "good"]
    cached.write_text("damaged")
    assert upstream.locate(project).read_bytes() == (site.folder / "good").read_bytes()


@pytest.mark.parametrize(
    ("delivered", "asked"), [("good", []), ("other", ["good"]), ("", ["good"])]
)
def test_the_machines_mirror_comes_first(project, site, delivered, asked):
    site.set_homes("good")
    (site.folder / "apt-get").write_text(
        f"""#!/bin/sh
        case "$*" in
        indextargets*) echo file:/mirror/debian/;;
        *--download-only*) /bin/cp {site.folder}/{delivered} caffe.tar.gz;;
        esac"""
    )
    (site.folder / "apt-get").chmod(0o755)
    assert upstream.locate(project).read_bytes() == (site.folder / "good").read_bytes()
    assert site.asked == asked


def test_when_all_fail_the_error_says_what_to_put_where(project, site, tmp_path):
    dead, gone, other = site.set_homes("dead", "gone", "other")
    with pytest.raises(SetupError) as raised:
        upstream.locate(project)
    sha256 = tomllib.loads((project.patches / "upstream.toml").read_text())["sha256"]
    place = tmp_path / "cache/rankcaffe/caffe.tar.gz"
    expected = [
        ("caffe.tar.gz", sha256),
        ("apt mirror", "no apt"),
        (dead, "refused"),
        (gone, "404"),
        (other, "not the pinned"),
        ("Save it as", str(place)),
        ("CAFFE_SOURCE", "patches/caffe.tar.gz"),
    ]
    for line, parts in zip(str(raised.value).splitlines(), expected, strict=True):
        assert all(part in line for part in parts), line
    assert not any(place.parent.iterdir())
    (site.folder / "good").rename(place)
    assert upstream.locate(project) == place


def test_the_users_address_is_the_only_one_asked(project, site, monkeypatch):
    site.set_homes("good")
    for name, cause in [("gone", "(?s)404.*Set CAFFE_SOURCE"), ("other", "not the pinned")]:
        monkeypatch.setenv("CAFFE_SOURCE", f"{site.url}/{name}")
        with pytest.raises(SetupError, match=cause):
            upstream.locate(project)
    monkeypatch.setenv("CAFFE_SOURCE", f"{site.url}/good")
    cached = upstream.locate(project)
    monkeypatch.delenv("CAFFE_SOURCE")
    assert upstream.locate(project) == cached
    assert site.asked == ["gone", "other", "good"]


def test_both_pins_name_their_file_at_three_homes():
    caffe = Pin(**tomllib.loads((Project().patches / "upstream.toml").read_text()))
    for pin in (caffe, lean_opencv._PIN):
        archive, snapshot, launchpad = pin.homes
        version = pin.file.split("_")[1].split(".orig")[0]
        assert archive.endswith(f"/pool/main/{pin.package[0]}/{pin.package}/{pin.file}")
        assert len(bytes.fromhex(snapshot.rpartition("/")[2])) == 20
        assert f"/+sourcefiles/{pin.package}/{version}-" in launchpad
        assert launchpad.endswith(f"/{pin.file}")
