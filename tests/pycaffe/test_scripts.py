"""caffe-parse-log, caffe-draw-net and caffe-summarize."""

import csv
import gzip
import os
import re
from datetime import datetime, timedelta

import caffe
import caffe.draw
import numpy as np
import pytest
from caffe.proto import caffe_pb2
from caffe.training_log import parse_lines, parse_log
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st

from support.netkit import classifier, images_lmdb, run_python, run_tool, write_solver


def logged(message, time=datetime(2020, 5, 1), year=False):
    return f"I{time:{'%Y' * year}%m%d %H:%M:%S.%f}  4711 solver.cpp:239] {message}"


def step(iteration, outputs, rate=0.5):
    return [
        f"Iteration {iteration} (9.5 iter/s, 1.05s/10 iters), loss = 1",
        *(
            f"    Train net output #{n}: {k} = {v:g} (* 1 = 7 loss)"
            for n, (k, v) in enumerate(outputs)
        ),
        f"Iteration {iteration}, lr = {rate:g}",
    ]


def test_the_log_of_a_python_script(tmp_path):
    model = classifier(images_lmdb(tmp_path / "db"))
    rates = {"lr_policy": '"step"', "stepsize": 2, "gamma": 0.5}
    solver = write_solver(tmp_path, model, display=2, test_iter=1, test_interval=4, **rates)
    done = run_python(
        f"import caffe, sys; solver = caffe.get_solver({str(solver)!r})\n"
        "for n in range(5):\n"
        "    solver.step(1); print(float(solver.net.blobs['loss'].data))\n"
        "    print('\\nIteration 99, loss = 3\\n50%|##', end='', file=sys.stderr, flush=True)",
        env=os.environ | {"GLOG_minloglevel": "0"},
    )
    (tmp_path / "log").write_text(done.stderr)
    assert run_tool("caffe-parse-log", "log", "new", cwd=tmp_path).returncode == 0
    train, test = (
        np.genfromtxt(tmp_path / f"new/log.{name}", delimiter=",", names=True)
        for name in ("train", "test")
    )
    assert train[["NumIters", "LearningRate"]].tolist() == [(0, 0.05), (2, 0.025), (4, 0.0125)]
    assert test[["NumIters", "LearningRate"]].tolist() == [(0, 0.05), (4, 0.0125)]
    np.testing.assert_allclose(train["loss"], np.float64(done.stdout.split())[::2], rtol=1e-5)


_FOREIGN = st.text(max_size=9) | st.sampled_from(
    [
        "",
        "Iteration 3, loss = 1",
        "Train net output #0: loss = 9",
        "Solving it",
        logged("Iteration 5"),
    ]
)


@settings(max_examples=100)
@given(
    steps=st.lists(
        st.tuples(st.floats(width=32), st.floats(0, 1), _FOREIGN), min_size=1, max_size=4
    ),
    start=st.sampled_from([datetime(2019, 12, 31, 23), datetime(2020, 2, 28, 23, 0, 0, 7)]),
    year=st.booleans(),
    before=st.sampled_from(["", "0: ", "\x1b[0m", "45%|## | 9/20"]),
    ending=st.sampled_from(["\n", "\r\n", ""]),
)
def test_every_row_is_found_among_foreign_lines(steps, start, year, before, ending):
    lines, expected = [logged("Solving net", start, year)], []
    for at, (loss, rate, foreign) in enumerate(steps):
        time = start + timedelta(hours=13 * at)
        for message in step(10 * at, [("my loss", loss)], rate):
            lines += [foreign + ending, before + logged(message, time, year) + ending]
        values = (10 * at, 13 * 3600 * at, float(f"{rate:g}"), float(f"{loss:g}"))
        expected.append(
            dict(zip(("NumIters", "Seconds", "LearningRate", "my loss"), values, strict=True))
        )
    np.testing.assert_equal(parse_lines(lines), (expected, []))


def test_vectors_and_several_test_nets_lose_no_value(tmp_path):
    messages = []
    for number, outputs in enumerate([[("recall", 0.25), ("recall", 0.75)], [("=1+1", 3)]]):
        messages += [f"Iteration 8, Testing net (#{number})"]
        messages += [f"    Test net output #0: {name} = {value}" for name, value in outputs]
    with gzip.open(tmp_path / "log.gz", "wt", encoding="utf-8-sig") as file:
        file.write("\n".join(map(logged, messages)))
    assert parse_log(tmp_path / "log.gz")[0] == []
    run_tool("caffe-parse-log", "log.gz", ".", "--delimiter", r"\t", cwd=tmp_path)
    with (tmp_path / "log.gz.test").open() as table:
        assert [row[3:] for row in csv.reader(table, delimiter="\t")] == [
            ["TestNet", "recall[0]", "recall[1]", "'=1+1"],
            ["0", "0.25", "0.75", ""],
            ["1", "", "", "3.0"],
        ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("caffe-parse-log junk .", "junk holds no outputs of a solver"),
        ("caffe-parse-log gone .", "No such file.*gone"),
        ("caffe-summarize junk", "junk"),
        ("caffe-summarize empty", "empty has no layers"),
        ("caffe-draw-net gone a.svg", "gone"),
        ("caffe-draw-net empty a.unknown", "-Tunknown"),
    ],
)
def test_bad_input_is_a_message(tmp_path, command, message):
    (tmp_path / "junk").write_bytes(b"\xff junk\n")
    (tmp_path / "empty").write_text('name: "net"')
    done = run_tool(*command.split(), cwd=tmp_path)
    assert done.returncode != 0
    assert re.search(message, done.stderr)
    assert "Traceback" not in done.stderr


V1_NET = """
layers { name: "conv" type: CONVOLUTION bottom: "x" top: "y" blobs_lr: 3
         convolution_param { num_output: 2 kernel_h: 1 kernel_w: 7 } }
layers { name: "probe" type: TANH bottom: "y" top: "z" include { phase: TEST stage: "a" } }
"""


def test_a_v1_net_is_summarized_and_drawn(tmp_path):
    (tmp_path / "net").write_text(V1_NET)
    table = run_tool("caffe-summarize", "net", cwd=tmp_path).stdout
    assert [row.split()[1] for row in table.splitlines()] == ["Convolution", "TanH"]
    for phase, edges in (("ALL", 4), ("TEST", 4), ("TRAIN", 2)):
        run_tool("caffe-draw-net", "net", "net.svg", "--phase", phase, cwd=tmp_path)
        drawing = (tmp_path / "net.svg").read_text()
        assert drawing.count('class="edge"') == edges
        assert "kernel size: 1x7" in drawing


def test_a_v1_message_is_drawn_and_a_failure_keeps_the_old_drawing(tmp_path):
    message = text_format.Parse(V1_NET, caffe_pb2.NetParameter())
    assert len(caffe.draw.get_pydot_graph(message, "LR").get_edges()) == 4
    (tmp_path / "net.unknown").write_text("old")
    with pytest.raises(AssertionError, match="returned code"):
        caffe.draw.draw_net_to_file(message, str(tmp_path / "net.unknown"))
    assert (tmp_path / "net.unknown").read_text() == "old"
