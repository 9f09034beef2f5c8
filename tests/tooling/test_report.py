import base64
import csv
import re
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy import stats

import rankcaffe
from devtools.release import kept_studies, results_page
from rankcaffe import RankcaffeError, Result, Run
from rankcaffe.options import HEADS, POOLS
from rankcaffe.report import trial_table, wording
from rankcaffe.report.estimates import Tested as OnTestSet
from rankcaffe.report.estimates import difference_on_test_set, estimate, holm, mean_on_test_set
from rankcaffe.report.study import Outcome, Row, Study, compare
from rankcaffe.runs.labels import describe
from rankcaffe.runs.plan import Plan
from rankcaffe.runs.run import save_failure
from rankcaffe.runs.scoring import Samples
from rankcaffe.spreadsheet import to_csv

IMAGES = 1_000_000
NAME = "=1+<b>$x$|y"
# By select_num: validation and test accuracy for each seed. None diverged.
SCORES = {
    1: [(0.80, 0.70), (0.81, 0.73), (0.82, 0.77)],
    2: [(0.90, 0.75), (0.91, 0.781), (0.89, 0.822)],
    3: [(0.85, 0.95), (0.86, 0.91), (0.84, 0.96)],
    4: [None, (0.99, 0.74), (0.99, 0.80)],
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder, trials = tmp_path_factory.mktemp("sweep"), {}
    environment = {"rankcaffe": "1", "device": "cpu", "threads": 2, "simd_target": "AVX2"}
    for select_num, seeds in SCORES.items():
        for seed, scores in enumerate(seeds):
            options = {
                "dataset": "folder",
                "source": f"/{NAME}",
                "arch": "lenet",
                "pool": "rankave",
            }
            options |= {"select_num": select_num, "seed": seed}
            trials[name := f"runs/{select_num}-{seed}"] = options
            run = Run(
                folder / name,
                options,
                seed,
                1,
                Fraction(5),
                None,
                None,
                environment,
                "data",
                str(select_num),
                Fraction(5),
                "validation",
            )
            run.create(lambda: None)
            if scores is None:
                save_failure(run.folder, "diverged", "loss is <nan>")
                continue
            row = {"train_loss": 1.0, "validation_accuracy": scores[0], "dropout_rate": 0.5}
            losses = [{"validation_loss": 1 + epoch * select_num / 8} for epoch in (1, 2)]
            run.save_metrics([{"epoch": at, **row, **each} for at, each in enumerate(losses, 1)])
            # So large a test set adds no noise of its own, which leaves Student's t.
            labels = np.zeros(IMAGES, np.int8)
            wrong = (np.arange(IMAGES) >= round(scores[1] * IMAGES)).astype(np.int8)
            Samples(labels, wrong, *np.empty((3, 0))).save(run.folder)
            Result(run.folder, scores[1], IMAGES, {}, scores[0], 1.0, 2, 10, 3.0, {}, seed).save()
    Plan(NAME, {"select_num": 1}, dict(reversed(trials.items()))).save(folder)
    rankcaffe.write_report(folder)
    return folder


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_figures_match_scipy_and_the_choice_ignores_the_test_set(report):
    rows = {int(row["select_num"]): row for row in rows_of(report / "report.csv")}
    assert [n for n, row in rows.items() if row["baseline"] == "True"] == [1]
    # 3 is best on test, and 4 on the validation of its surviving seeds.
    assert [n for n, row in rows.items() if row["chosen"] == "True"] == [2]
    paired = stats.ttest_rel(*([test for _, test in SCORES[n]] for n in (3, 1)))
    found = [float(rows[3][f"test_difference_{end}"]) for end in ("low", "high")]
    assert found == pytest.approx(paired.confidence_interval(), abs=1e-3)
    # 2 has the smallest p, so Holm's factor is 2 here.
    assert float(rows[3]["p_holm"]) == pytest.approx(2 * paired.pvalue, rel=0.05)
    assert float(rows[4]["test_difference_mean"]) == pytest.approx(0.02)  # Seeds 1 and 2 only.
    assert len(rows_of(report / "trials.csv")) == 12


def test_the_page_is_whole_and_self_contained(report):
    page = (report / "report.html").read_text()
    assert "Best on validation: select_num 2" in page
    assert "2 of 3" in page
    assert "+2.00 (2 shared seeds)" in page
    assert re.findall("difference of (.*?) counts only .*?baseline: (.*?)[.]", page) == [
        ("select_num 4", "1, 2")
    ]
    assert all(link.startswith(("data:", "#")) for link in re.findall('(?:src|href)="(.*?)"', page))
    drawn = "".join(base64.b64decode(svg).decode() for svg in re.findall('base64,(.*?)"', page))
    for label in ("training loss", "validation loss", "gap", "select_num", "time per epoch"):
        assert label in drawn
    assert "dropout rate" not in drawn  # It is constant.
    headings = re.findall('scope="col">(.*?)<', page)
    assert len(set(headings)) == len(headings) == 9


def test_each_figure_is_a_file_too(report):
    starts = {path.name: path.read_bytes()[:5] for path in (report / "figures").iterdir()}
    assert starts == {
        f"1-1-b-x-y-lenet-{name}.{kind}": start
        for name in ("overview", "curves", "sensitivity")
        for kind, start in (("svg", b"<?xml"), ("pdf", b"%PDF-"))
    }


def test_the_gap_is_validation_loss_less_training_loss(report):
    rows = trial_table.read(report / "trials.csv").comparisons[0].rows
    row = next(each for each in rows if each.options["select_num"] == 2)
    assert row.curve("validation_loss", less="train_loss") == {1: [0.25] * 3, 2: [0.5] * 3}


def test_the_tables_alone_make_the_same_report(cli, report):
    for name in ("trials.csv", "curves.csv"):
        shutil.copy(report / name, name)
    cli("report", "trials.csv", "--out", "again")
    for path in Path("again").rglob("*.*"):
        assert path.read_bytes() == (report / path.relative_to("again")).read_bytes(), path


def small_study(title="study", cause="why", by_loss=False):
    def outcome(pool, seed):
        parts = np.array([seed % 2, len(pool) % 2, 1.0]) / (3 if by_loss else 1)
        figures = {"test_loss" if by_loss else "test_accuracy": float(parts.mean())}
        sizes = np.full(3, 4.0) if by_loss else None
        epochs = [{"epoch": 1.0, "train_loss": 0.5}]
        return Outcome(
            f"{pool}{seed}", seed, "finished", "", figures, "m", {}, epochs, parts, sizes
        )

    rows = [
        Row(pool, {"pool": pool, "mirror": False, "p_a": 0.5}, [outcome(pool, n) for n in (1, 2)])
        for pool in ("max", "stochastic")
    ]
    return Study(title, [compare(title, rows)], {"stray": cause})


def test_a_row_says_when_its_difference_counts_only_some_seeds():
    def row(pool, accuracies):
        trials = [
            Outcome("", seed, "finished", "", {"validation_accuracy": x, "test_accuracy": x})
            for seed, x in accuracies.items()
        ]
        return Row(pool, {"pool": pool}, trials)

    seeds = {
        "max": {1: 0.7, 2: 0.8},
        "ave": {1: 0.6, 2: 0.7},
        "rankave": {1: 0.9},
        "stochastic": {3: 0.8},
    }
    comparison = compare("study", [row(*each) for each in seeds.items()])
    table = wording.table(comparison)
    cells = [line.cells[table.headings.index("difference")] for line in table.lines]
    assert cells == ["baseline", "-10.00", "+20.00 (seed 1 only)", "+5.00"]
    assert "+20.00 points against max (seed 1 only)" in wording.verdict(comparison)


def test_a_single_seed_gives_no_columns_of_intervals():
    def row(pool, accuracy):
        figures = {"validation_accuracy": accuracy, "test_accuracy": 0.5, "seconds_per_epoch": 2}
        return Row(pool, {"pool": pool}, [Outcome("", 1, "finished", "", figures)])

    table = wording.table(compare("study", [row("max", 0.7), row("ave", 0.6)]))
    assert dict(zip(table.headings, table.lines[1].cells, strict=True)) == {
        "configuration": "ave",
        "seeds": "1",
        "validation %": "60.00",
        "test %": "50.00",
        "difference": "+0.00",
        "s / epoch": "2.0",
    }


def stored(study):
    for name, text in trial_table.files(study).items():
        Path(name).write_bytes(text.encode())
    return Path("trials.csv")


in_one_folder = settings(
    max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
texts = st.text("'\"=+-@, \r\na\u00e9", min_size=1)


@in_one_folder
@given(texts, texts, st.booleans())
def test_the_table_keeps_any_text_and_either_measure(title, cause, by_loss):
    study = small_study(title, cause, by_loss)
    found = trial_table.read(stored(study))
    assert (found.title, found.left_out) == (title, {"stray": cause})
    for ours, theirs in zip(found.comparisons[0].rows, study.comparisons[0].rows, strict=True):
        assert (ours.options, ours.difference) == (theirs.options, theirs.difference)


@in_one_folder
@given(st.booleans(), st.integers(0, 20), st.sampled_from(["", "x", "-1", "nan", "1 2", "0"]))
def test_a_damaged_table_is_read_or_refused_by_name(by_loss, column, cell):
    rows = rows_of(path := stored(small_study(by_loss=by_loss)))
    names = list(rows[0])[::-1]
    rows[0][names[column % len(names)]] = cell
    path.write_text(to_csv(rows))
    try:
        assert trial_table.read(path).comparisons
    except RankcaffeError as error:
        assert "trials.csv" in str(error)


def test_a_file_that_is_no_table_of_trials_is_refused(cli, report):
    assert "is no table of trials" in cli("report", report / "report.csv", exit_code=1).stderr


def test_every_method_has_a_name_of_its_own():
    labels = [describe({"pool": each}, ["pool"]) for each in POOLS]
    labels += [describe({"head": each}, ["head"]) for each in HEADS]
    assert len({*labels, *POOLS, *HEADS}) == 2 * len(labels)
    options = {"head": "drop", "drop_rate": 0.3}
    assert describe(options, options) == "PerNodeDrop, drop rate 0.3"


def test_the_manual_shows_the_kept_results(monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    expected = results_page.page(kept_studies.read_all())
    assert results_page.PAGE.read_text() == expected, "run: scripts/results"


def test_a_kept_sweep_names_no_path_and_reaches_the_page(report):
    for path in (Path("sweeps/mine.toml"), results_page.PAGE):
        path.parent.mkdir()
        path.write_text(f"before\n{results_page.MARK}stale")
    Path("mine").symlink_to(report)
    results_page.write([Path("mine")])
    page = results_page.PAGE.read_text()
    assert "| **select_num 2** | 3 | 90.00 ± 1.00 | 78.43 ± 3.61 |" in page
    assert "stale" not in page
    assert Path("docs", re.search(r"!\[.*\]\((.*)\)", page)[1]).exists()
    assert "source" not in rows_of(Path("results/mine/trials.csv"))[0]


def test_users_text_stays_text(report):
    page = (report / "report.html").read_text()
    assert "&lt;nan&gt;" in page
    assert "<b>" not in page
    assert (report / "report.md").read_text().startswith(r"# =1+\<b\>\$x\$\|y")
    tex = (report / "report.tex").read_text()
    assert r"\caption{=1+\textless{}b\textgreater{}\$x\$\textbar{}y, lenet." in tex
    assert r"\textbf{select\_num 2} & 3 & 90.00 $\pm$ 1.00 &" in tex
    assert rows_of(report / "report.csv")[0]["group"] == f"'{NAME}, lenet"


def test_a_folder_of_plain_runs(cli, animals):
    shutil.copytree(animals[0], "runs/one")
    cli("report", "runs", "--out", "pages")
    assert "Nothing is chosen" in Path("pages/report.md").read_text()
    (curves,) = Path("pages/figures").glob("*curves.svg")
    assert "dropout rate" in curves.read_text()  # This run has a schedule.


@given(st.lists(st.floats(-1, 1), min_size=2, max_size=9))
def test_estimates_are_students(values):
    assume(np.std(values) > 1e-6)
    found, expected = estimate(values), stats.ttest_1samp(values, 0)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()), abs=1e-9)
    assert found.p_value == pytest.approx(expected.pvalue, abs=1e-7)


def test_holm():
    adjusted = holm([0.04, None, 0.01, 0.03, 0.6])
    assert adjusted == pytest.approx([0.09, None, 0.04, 0.09, 0.6])


def on_images(*hits_by_seed):
    return {
        seed: OnTestSet(np.mean(hits), np.array(hits, float))
        for seed, hits in enumerate(hits_by_seed)
    }


@pytest.mark.parametrize(("won", "lost"), [(5, 0), (9, 1), (30, 18), (0, 12)])
def test_without_noise_from_the_seeds_p_is_mcnemars(won, lost):
    both = [1] * (238 - won - lost)
    ours, theirs = [*[1] * won, *[0] * lost, *both], [*[0] * won, *[1] * lost, *both]
    found = difference_on_test_set(on_images(*[ours] * 3), on_images(*[theirs] * 3))
    exact = stats.binomtest(won, won + lost).pvalue
    assert found.p_value == pytest.approx(exact, rel=0.1, abs=5e-4)
    assert (found.interval[0] <= 0 <= found.interval[1]) == (exact > 0.05)


@pytest.mark.parametrize("right", [119, 230, 238])
def test_without_noise_from_the_seeds_the_interval_is_jeffreys(right):
    found = mean_on_test_set(list(on_images(*[np.arange(238) < right] * 3).values()))
    expected = stats.beta(right + 0.5, 238 - right + 0.5).interval(0.95)
    assert found.interval == pytest.approx(expected, abs=2e-3)


def test_equally_good_methods_seldom_differ_though_each_suits_other_images():
    random, ours, seeds_alone = np.random.default_rng(0), 0, 0
    for _ in range(100):
        ease = random.normal(1, 1, 238)
        methods = [ease + random.normal(0, 0.5, 238) for _ in range(2)]
        runs = [on_images(*(each + random.normal(0, 0.1, (5, 238)) > 0)) for each in methods]
        ours += difference_on_test_set(*runs).p_value < 0.05
        seeds_alone += (
            estimate([runs[0][s].value - runs[1][s].value for s in range(5)]).p_value < 0.05
        )
    assert ours <= 8
    assert seeds_alone > 30


def test_a_loss_is_compared_batch_by_batch():
    base, gaps = np.random.default_rng(0).normal(1, 0.3, (2, 12))
    runs = [
        dict.fromkeys((1, 2), OnTestSet(losses.mean(), losses, np.full(12, 10.0)))
        for losses in (base + gaps - 0.85, base)
    ]
    found, expected = difference_on_test_set(*runs), stats.ttest_rel(base + gaps - 0.85, base)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval()), abs=1e-3)


def test_rows_with_seeds_of_their_own_are_compared_unpaired():
    ours, theirs = (on_images(*[np.arange(500) < n + d for d in (0, 4, 8)]) for n in (450, 350))
    found = difference_on_test_set(ours, {seed + 10: run for seed, run in theirs.items()})
    assert found.mean == pytest.approx(0.2)
    assert 0 < found.interval[0] < 0.2 < found.interval[1]


def test_no_run_is_left_out_unmentioned(cli, animals):
    for name in ("one", "deeper/copy", "damaged"):
        shutil.copytree(animals[0], f"runs/{name}")
    Path("runs/damaged/run.json").write_text("{")
    Path("runs/deeper/loop").symlink_to("..")
    printed = cli("report", "runs").stderr
    for text in (printed, *(Path("runs", n).read_text() for n in ("report.md", "report.html"))):
        assert "one: it repeats deeper/copy" in text
        assert "damaged: " in text
    assert len(rows_of(Path("runs/trials.csv"))) == 3
