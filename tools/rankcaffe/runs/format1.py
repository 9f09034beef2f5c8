"""Read what format 1 stored as if it were of today's format. The files stay as they are."""

from pathlib import Path

from rankcaffe.data.dataset import LMDB_NAMES, MEAN, WHITENING
from rankcaffe.files import short_hash
from rankcaffe.nets import content, paths
from rankcaffe.options import Values
from rankcaffe.runs.result import COLUMN_PREFIXES
from rankcaffe.runs.stored_job import mean_file, read_job


def upgraded_run(folder: Path, stored: Values) -> Values:
    job, options = read_job(folder, {}), stored["options"]
    kept = {mean: MEAN} if (mean := mean_file(job)) else {}
    if "solver" not in options:
        kept |= dict.fromkeys(job.solver.weights, WHITENING)
    train, test = (
        [Path(fields.source) for fields in paths.sources(net)] if net else []
        for net in (job.train_net(), job.test_net())
    )
    data_folder, monitored = stored["data_folder"], "test" if job.solver.test_iter else None
    if data_folder:
        # With a solver file, any LMDB beside a dataset.json counted as the test set of that data.
        splits = {name: split for split, name in LMDB_NAMES.items()}
        monitored = splits.get(test[0].name, monitored) if test else None
        ours = Path(data_folder, LMDB_NAMES["train"])
        if "solver" not in options or (train == [ours] and (not test or test[0].name in splits)):
            options = {**options, **stored["data"]["options"]}
            if "solver" in options:
                options["source"] = data_folder
        else:
            data_folder = None
    # Of other data only the paths are known.
    by_path = short_hash([str(path) for path in (*train, *test)])
    return stored | {
        "options": options,
        "data_folder": data_folder,
        "data_digest": stored["data"]["digest"] if data_folder else by_path,
        "net_digest": content.digest(read_job(folder, kept), stored["solvers"]),
        "row_iterations": stored["epoch_iterations"],
        "monitored_split": monitored,
        "kept_files": kept,
    }


def upgraded_row(row: Values, monitored_split: str | None) -> Values:
    """A run of a solver file called whatever it scored the test set."""
    if monitored_split not in ("validation", "train"):
        return row
    prefix = COLUMN_PREFIXES[monitored_split]
    return {name.replace("test_", f"{prefix}_"): value for name, value in row.items()}


def upgraded_result(stored: Values, monitored_split: str | None, is_own_solver: bool) -> Values:
    loss = stored["test_outputs"].get("loss")
    result = stored | {"test_loss": loss, "test_dropout_rates": stored["dropout_rates"]}
    if is_own_solver and monitored_split != "test":
        result |= dict.fromkeys(("test_accuracy", "test_samples", "test_loss"))
        result["test_outputs"] = {}
        if monitored_split == "validation":
            result |= {"validation_accuracy": stored["test_accuracy"], "validation_loss": loss}
    return result
