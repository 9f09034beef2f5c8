"""A study that is run in parts, each in a folder that knows nothing of the others."""

import shutil
from pathlib import Path

import pytest

import rankcaffe
from devtools.release import kept_studies
from rankcaffe import RankcaffeError


def write_study(digits, seeds, epochs=1):
    options = f"dataset = 'mnist'\nsource = '{digits.source}'\narch = 'lenet'\nepochs = {epochs}"
    Path("sweeps").mkdir(exist_ok=True)
    Path("sweeps/mine.toml").write_text(f"seeds = {seeds}\n[options]\n{options}\n")


def kept_outcomes():
    (comparison,) = kept_studies.read_all()["mine"].comparisons
    (row,) = comparison.rows
    return {each.seed: each for each in row.outcomes}


@pytest.fixture
def first_part(digits):
    write_study(digits, [1])
    rankcaffe.run_sweep("sweeps/mine.toml", "here/mine")
    kept_studies.keep(Path("here/mine"))
    shutil.rmtree("here")
    return kept_outcomes()[1]


def test_another_machine_trains_only_what_is_missing_and_adds_it(digits, first_part):
    write_study(digits, [1, 2])
    kept_studies.train(Path("there/mine"), None, "cpu")
    assert [path.name[-5:] for path in Path("there/mine/runs").iterdir()] == ["seed2"]
    kept_studies.keep(Path("there/mine"))
    first, second = kept_outcomes().values()
    assert (first.figures, first.epochs) == (first_part.figures, first_part.epochs)
    assert first.parts.tolist() == first_part.parts.tolist()
    assert second.status == "finished"


def test_trials_of_other_settings_are_neither_mixed_in_nor_lost(digits, first_part):
    write_study(digits, [1], epochs=2)
    folder, refusal = Path("there/mine"), "seed1, which is no trial of there/mine"
    with pytest.raises(RankcaffeError, match=refusal):
        kept_studies.train(folder, None, "cpu")
    with pytest.raises(RankcaffeError, match=refusal):
        kept_studies.keep(folder)
    assert kept_outcomes()[1].figures == first_part.figures
