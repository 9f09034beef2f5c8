import time

import numpy as np
import pytest

from benchmarks.harness import Case, Limit, Target, WrongResult, check_close
from benchmarks.harness.page import write_page
from benchmarks.harness.results import Result, Store, score
from benchmarks.harness.suites import Suite
from benchmarks.harness.timing import median_seconds


@pytest.mark.parametrize(
    ("actual", "expected"),
    [([np.nan], [1]), ([1], [np.nan]), ([np.inf], [np.inf]), ([1.001], [1]), ([1, 1], [1])],
)
def test_wrong_results_never_pass(actual, expected):
    with pytest.raises(WrongResult, match="output"):
        check_close("output", actual, expected)


def test_a_ratio_is_against_the_fastest_selected_peer():
    seconds = {
        "rankcaffe": [2, 1, 4],
        "PyTorch eager": [30],
        "PyTorch compiled": [10] * 3,
        "copy": [1],
    }
    ratio = score(Target("PyTorch", 6), seconds)
    assert (ratio.peer, ratio.speedup, ratio.met) == ("PyTorch compiled", 5.0, False)
    assert ratio.spread == "2.50 to 10.00"
    assert score(Target("copy", 0.5), seconds).describe() == ("2.00x its time", "at most 2x")


def test_contenders_take_turns():
    calls = []

    def slow():
        calls.append("b")
        time.sleep(0.02)

    assert median_seconds({"a": lambda: calls.append("a"), "b": slow}, 0)["b"] >= 0.02
    assert "".join(calls) == "ababab"


def test_the_page_shows_saved_results_and_keeps_its_prose(tmp_path):
    timed, skipped = Case("timed", None, headline=True), Case("skipped", None, headline=True)
    seconds = {"rankcaffe": 0.002, "PyTorch": 0.01}
    ratios, limits = (
        [score(Target("PyTorch", 6), {name: [time] for name, time in seconds.items()})],
        [Limit("memory", 3, 64, "MB")],
    )
    store = Store(tmp_path)
    for suite in ("demo", "other"):
        store.save(suite, timed, Result(seconds, ratios, limits, "a machine"))
    page = tmp_path / "performance.md"
    other = "<!-- bench:other -->\nfrom another machine\n<!-- /bench -->\n"
    page.write_text(f"Prose\n<!-- bench:demo -->\nold\n<!-- /bench -->\n{other}")
    demo = Suite("demo", "Demo", [timed])
    write_page(page, [demo, Suite("other", "Other", [timed, skipped])], store)
    text = page.read_text()
    assert text.startswith("Prose\n<!-- bench:demo -->\n## Demo\n\n- a machine\n")
    assert "| timed | 2 | PyTorch | 10 | 5.00x as fast (5.00 to 5.00) |\n" in text
    assert "3 MB" in text and "old" not in text
    assert text.endswith(other) and not page.with_suffix(".svg").exists()
    write_page(page, [demo], store)
    assert "5.0x" in page.with_suffix(".svg").read_text()
