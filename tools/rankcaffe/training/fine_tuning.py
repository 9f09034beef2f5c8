"""Start a job from trained weights, with a new classifier where the classes differ."""

import dataclasses
from pathlib import Path

import caffe

from rankcaffe.data.dataset import Dataset
from rankcaffe.errors import RankcaffeError
from rankcaffe.files import short_hash
from rankcaffe.nets import classifiers, pretrained, surgery
from rankcaffe.nets.job import Job
from rankcaffe.options import IMAGENET, Recipe
from rankcaffe.runs.run import Run, is_run
from rankcaffe.runs.stored_job import WEIGHTS

_POOLING = ("pool", "select_num", "p_a", "pool_layers")
_HEAD = ("head", "drop_rate", "dropout_schedule", "head_layers")


def with_net_of_weights(recipe: Recipe) -> Recipe:
    """The architecture, the pooling and the head are those of the weights, unless given."""
    if not recipe.weights:
        return recipe
    if recipe.weights != IMAGENET and not Path(recipe.weights).exists():
        raise RankcaffeError(
            f"the weights {recipe.weights} do not exist: give {IMAGENET}, a run's folder, "
            "a .caffemodel or a .safetensors file"
        )
    if Path(recipe.weights).suffix.lower() in (".pt", ".pth", ".ckpt", ".bin"):
        raise RankcaffeError(
            f"{recipe.weights} is in PyTorch's own format: save its state_dict with "
            "safetensors.torch.save_file, and give that file"
        )
    if pretrained.is_pytorchs(str(recipe.weights)):
        if recipe.solver or recipe.arch not in (None, "resnet18"):
            raise RankcaffeError(f"the weights {recipe.weights} are for --arch resnet18 only")
        return dataclasses.replace(recipe, arch="resnet18")
    run = _run_of(Path(recipe.weights))
    if run is None or recipe.solver:
        return recipe
    if recipe.arch is None and "arch" not in run.options:
        raise RankcaffeError(f"{run.folder} trained a net of your own: give its --solver too")
    if recipe.arch not in (None, run.options.get("arch")):
        return recipe
    inherited = {"arch": run.options["arch"]}
    for group in (_POOLING, _HEAD):
        if getattr(recipe, group[0]) is None:
            given = {name for name in group if getattr(recipe, name) is not None}
            if given & {"drop_rate", "dropout_schedule"}:
                given |= {"drop_rate", "dropout_schedule"}
                given |= {"head"} if run.options.get("head") == "dense" else set()
            inherited |= {name: run.options.get(name) for name in group if name not in given}
    return dataclasses.replace(recipe, **inherited)


def _run_of(weights: Path) -> Run | None:
    if weights.is_dir():
        return Run.open(weights)
    return next((Run.open(folder) for folder in weights.parents[:2] if is_run(folder)), None)


def with_weights(job: Job, weights: str, dataset: Dataset | None) -> Job:
    job = job.copy()
    if pretrained.is_pytorchs(weights):
        assert dataset
        job.solver.weights[:] = [str(pretrained.converted(weights, job.net, dataset.shape[0]))]
        return job
    file, run = Path(weights), _run_of(Path(weights))
    if run and file.is_dir():
        run.finished_result()
        file = run.folder / WEIGHTS
    job.solver.weights[:] = [str(file)]
    names = classifiers.classifier_names(job.train_net())
    theirs = classifiers.classifier_names(run.job().train_net()) if run else names
    classes = dataset.classes if dataset else None
    # A run's classes are known by name. Of a bare file, only the shapes tell.
    differ = bool(classes and run and run.dataset and run.dataset.classes != classes)
    unknown_to_them = [f"{name}_{short_hash([classes, theirs])[:4]}" for name in names]
    attempts = (
        [unknown_to_them] if differ or len(theirs) != len(names) else [theirs, unknown_to_them]
    )
    for attempt in attempts:
        changed = _with_classifier(job, dict(zip(names, attempt, strict=True)), classes)
        net = surgery.instantiate(changed.deploy or changed.train_net())
        try:
            net.copy_from(file)
        except caffe.Error as error:
            complaint = str(error)
        else:
            return changed
    raise RankcaffeError(
        f"{weights} does not fit this net. Are the architecture, the size and the channels those "
        f"that it was trained with? {complaint}"
    )


def _with_classifier(job: Job, names: dict[str, str], classes: list[str] | None) -> Job:
    job = job.copy()
    for net in filter(None, (job.net, job.deploy)):
        if classes:
            classifiers.set_class_count(net, list(names), len(classes))
        classifiers.rename(net, names)
    return job
