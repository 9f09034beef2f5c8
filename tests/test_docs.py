"""The manual stays true: blocks marked `test` run, commands parse, and links lead somewhere."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer
from caffe.proto import caffe_pb2
from google.protobuf import text_format

from rankcaffe.cli.commands import app
from support.netkit import BIN

ROOT = Path(__file__).parents[1]
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
PAGES = {path.name: path for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
each_page = pytest.mark.parametrize("page", sorted(PAGES))


def blocks(page, kind=r".*"):
    found = re.findall(r"^```(.*)\n((?s:.*?))^```$", PAGES[page].read_text(), re.MULTILINE)
    return [(info, code) for info, code in found if re.fullmatch(kind, info)]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if blocks(page, ".* test")])
def test_marked_examples_run_in_order(page, tmp_path, cache):
    examples = blocks(page, ".* test")
    if any("fashion-mnist" in code for _, code in examples) and not FASHION_MNIST.exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed, and tests download nothing")
    (tmp_path / "sweeps").symlink_to(ROOT / "sweeps")
    variables = {"PATH": f"{BIN}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(cache)}
    for info, code in examples:
        done = subprocess.run(
            ["python", "-c", code] if info == "python test" else ["sh", "-ec", code],
            cwd=tmp_path,
            env=os.environ | variables | {"RANKCAFFE_MIRROR": "http://127.0.0.1:1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{code}\n{done.stderr[-2000:]}"


def test_every_command_line_parses():
    code = "".join(code for page in PAGES for _, code in blocks(page, "sh.*"))
    lines = re.findall(r"^(?:rankcaffe|scripts/run|scripts/docker run) (.*)", code, re.MULTILINE)
    assert len(lines) > 20
    for line in lines:
        name, *arguments = shlex.split(line, comments=True)
        typer.main.get_command(app).commands[name].make_context(name, arguments)


def test_every_prototxt_example_parses():
    examples = [code for page in PAGES for _, code in blocks(page, "protobuf")]
    assert examples
    for code in examples:
        kind = caffe_pb2.NetParameter if "layer {" in code else caffe_pb2.SolverParameter
        text_format.Parse(code, kind())


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
