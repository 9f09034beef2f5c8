"""Write a recipe as files for Caffe's own tools."""

import shutil
from pathlib import Path

from rankcaffe.data.prepare import Data, as_data_spec, find_or_expect_data
from rankcaffe.devices import find_gpus
from rankcaffe.errors import RankcaffeError
from rankcaffe.nets import pretrained, prototxt, solver_file
from rankcaffe.options import PathLike, Recipe
from rankcaffe.runs.run import require_no_run
from rankcaffe.terminal import note
from rankcaffe.training import preparation


def write_prototxt(
    data: Data | None = None,
    recipe: Recipe | None = None,
    *,
    out: PathLike,
    device: str = "auto",
) -> Path:
    """Write train_test.prototxt, solver.prototxt and deploy.prototxt; return the solver's path.

    An architecture without a source reads data/NAME, which need not exist yet.
    """
    spec, gpus, folder = None if data is None else as_data_spec(data), find_gpus(device), Path(out)
    given = recipe or Recipe()
    recipe = preparation.effective(given, spec)
    preparation.note_idle_options(given, recipe)
    require_no_run(folder)
    if recipe.solver and folder.resolve() in solver_file.folders_of(recipe.solver):
        raise RankcaffeError(f"{folder} holds the solver or its net: choose another --out")
    expected = find_or_expect_data(spec) if spec and not recipe.solver else None
    setup = preparation.prepare(spec, recipe, gpus, expected)
    for line in (*setup.remarks, *(f"changed {change}" for change in setup.changes)):
        note(line)
    for name in ("keep", "patience", "tensorboard"):
        if getattr(given, name):
            note(f"{name} has no effect on these files: it is for `train`")
    job = setup.job if recipe.solver else setup.job.ending_on_a_test()
    job.solver.solver_mode = job.solver.GPU if gpus else job.solver.CPU
    folder.mkdir(parents=True, exist_ok=True)
    if recipe.weights and pretrained.is_pytorchs(str(recipe.weights)):
        # A cache may be emptied.
        job.solver.weights[0] = shutil.copy(job.solver.weights[0], str(folder))
    job.write(folder)
    return folder / prototxt.SOLVER
