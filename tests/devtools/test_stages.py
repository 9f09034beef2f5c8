from pathlib import Path

import pytest

from devtools.checks import stages
from devtools.project import SetupError
from devtools.setup.variants import Variant

CONTEXT = stages.Context(Variant("never-built", ""), Path(), [])


def test_without_nvcc_the_kernels_are_skipped_not_passed(monkeypatch, capsys):
    monkeypatch.setattr(stages, "find_nvcc", lambda: None)
    stages.run_stage("kernels", CONTEXT)
    said = capsys.readouterr().err
    assert "Skipped: kernels (there is no nvcc" in said
    assert "Passed" not in said


@pytest.mark.parametrize(("nvcc", "cause"), [("false", "nvcc failed"), ("true", "names no 2x2")])
def test_an_nvcc_that_fails_or_reports_nothing_fails_the_stage(monkeypatch, nvcc, cause):
    monkeypatch.setattr(stages, "find_nvcc", lambda: Path(nvcc))
    monkeypatch.setenv("CCACHE_DISABLE", "1")
    with pytest.raises(SetupError, match=cause):
        stages.run_stage("kernels", CONTEXT)
