"""Each command is one call of a function that rankcaffe exports."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import rankcaffe
from rankcaffe.cli import output
from rankcaffe.cli.wiring import Command, plain_errors, with_options
from rankcaffe.errors import RankcaffeError
from rankcaffe.options import DATASETS, OWN_IMAGES_HINT, SPLITS, DataSpec, Recipe, Values

app = typer.Typer(
    help="Caffe with rank-based pooling, PerNodeDrop and scheduled dropout.",
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    # Importing rich would take longer than all the rest of --help.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

_NAME = Argument(metavar="NAME", help=f"The data set: {', '.join(DATASETS)}.")
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Device = Annotated[str, Option(help="auto, cpu, gpu, gpu:1, gpu:0,1 or gpu:all.")]
ChannelOrder = Annotated[
    str | None, Option(help="rgb or bgr: the order in a database that rankcaffe did not convert.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def _command(name: str) -> Callable[[Command], Command]:
    return lambda function: app.command(name)(plain_errors(function))


@_command("data")
@with_options(DataSpec)
def data(
    name: Annotated[str, _NAME],
    out: Annotated[Path | None, Option(help="Where to write.  [default: data/NAME]")] = None,
    **options: Any,
) -> None:
    """Verify a data set and convert it to LMDB."""
    output.dataset(rankcaffe.prepare_data(DataSpec(name, **options), out))


@_command("prototxt")
@with_options(Recipe, DataSpec)
def prototxt(
    out: Annotated[Path, Option(help="The folder to write.")],
    name: Annotated[str | None, _NAME] = None,
    device: Device = "auto",
    **options: object,
) -> None:
    """Write a net and a solver for `caffe train`."""
    print(rankcaffe.write_prototxt(*_data_and_recipe(name, options), out=out, device=device))


@_command("train")
@with_options(Recipe, DataSpec)
def train(
    name: Annotated[str | None, _NAME] = None,
    out: Annotated[Path | None, Option(help="The run's folder.  [default: under runs/]")] = None,
    resume: Annotated[
        Path | None,
        Option(
            help="Continue this run, or with --epochs extend it. With NAME or --solver, start "
            "it if it is not there."
        ),
    ] = None,
    device: Device = "auto",
    **options: Any,
) -> None:
    """Train a net and print its test accuracy."""
    if resume and out:
        raise RankcaffeError("--resume names the run: leave out --out")
    if resume and not name and "solver" not in options:
        source, epochs = options.pop("source", None), options.pop("epochs", None)
        if options:
            raise RankcaffeError(
                f"--resume takes its settings from the run: leave out {', '.join(options)}"
            )
        result = rankcaffe.resume(resume, source=source, device=device, epochs=epochs)
    else:
        spec, recipe = _data_and_recipe(name, options)
        result = rankcaffe.train(
            spec, recipe, out=resume or out, device=device, resume_existing=bool(resume)
        )
    output.result(result)


def _data_and_recipe(name: str | None, options: Values) -> tuple[DataSpec | None, Recipe]:
    from rankcaffe.training.preparation import read_options  # It imports Caffe.

    if not name and "solver" not in options:
        raise RankcaffeError(
            f"give a data set ({', '.join(DATASETS)}) or --solver. {OWN_IMAGES_HINT}"
        )
    return read_options({"dataset": name, **options})


@_command("eval")
def evaluate(
    run: RunFolder,
    split: Annotated[
        str | None, Option(help=f"One of {', '.join(SPLITS)}.  [default: test]")
    ] = None,
    source: Annotated[
        Path | None, Option(help="Other labelled images: a folder, a CSV, an .npz or a data set.")
    ] = None,
    html: Annotated[
        Path | None, Option(help="Write a page with the most confident mistakes as pictures.")
    ] = None,
    channel_order: ChannelOrder = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Score a run, with a confusion matrix."""
    evaluation = rankcaffe.evaluate(
        run, split=split, source=source, device=device, html=html, channel_order=channel_order
    )
    (output.as_json if as_json else output.evaluation)(evaluation)
    if html and not as_json:
        print(f"\nsaved in {html}")


@_command("predict")
def predict(
    run: RunFolder,
    images: Annotated[
        list[Path], Argument(metavar="IMAGE...", help="Image files, or folders.", readable=False)
    ],
    csv: Annotated[Path | None, Option(help="Write a row for each image to this file.")] = None,
    samples: Annotated[int, Option(help="Monte Carlo passes, to measure uncertainty.")] = 0,
    top: Annotated[int, Option(min=1, help="How many classes to show.")] = 3,
    channel_order: ChannelOrder = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Classify images with a run's model. The exit status is 1 if one cannot be read."""
    errors: list[RankcaffeError] = []
    predictions = rankcaffe.predict(
        run,
        images,
        samples=samples,
        device=device,
        channel_order=channel_order,
        csv=csv,
        on_unreadable=errors.append,
    )
    if as_json:
        output.as_json(predictions)
    elif csv:
        output.label_counts(predictions, csv)
    else:
        output.predictions(predictions, top)
    if errors:
        summary = f"{len(errors):,} of {len(errors) + len(predictions):,} images could not be read"
        raise RankcaffeError("\n  ".join([f"{summary}:", *map(str, errors)]))


@_command("sweep")
def sweep(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The grid and the seeds.")],
    out: Annotated[Path, Option(help="The sweep's folder. Running again resumes.")],
    jobs: Annotated[
        int | None, Option(min=1, help="Local trials at a time.  [default: one, or one a GPU]")
    ] = None,
    scheduler: Annotated[str | None, Option(help="A Dask scheduler's address.")] = None,
    device: Device = "auto",
    check: Annotated[bool, Option("--check", help="Validate everything, train nothing.")] = False,
) -> None:
    """Train a grid of options over seeds, and write its report."""
    from rankcaffe.runs.run import SETTLED  # It imports Caffe.

    statuses = rankcaffe.run_sweep(
        file, out, jobs=jobs, scheduler=scheduler, device=device, check_only=check
    )
    output.statuses(statuses)
    if not check:
        print(rankcaffe.write_report(out))
        raise typer.Exit(int(any(status not in SETTLED for status in statuses.values())))


@_command("report")
def report(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A sweep, a folder of runs, or a report's trials.csv.")
    ],
    out: Annotated[Path | None, Option(help="Where to write.  [default: DIR]")] = None,
) -> None:
    """Write tables as HTML, Markdown, LaTeX and CSV, and figures as SVG and PDF."""
    print(rankcaffe.write_report(folder, out))


@_command("export")
def export(
    model: Annotated[Path, Argument(metavar="RUN", help="A run's folder, or a deploy prototxt.")],
    out: Annotated[Path, Option(help="The ONNX file, or the folder for Caffe's files.")],
    weights: Annotated[
        Path | None, Argument(metavar="[CAFFEMODEL]", help="The deploy prototxt's weights.")
    ] = None,
    format: Annotated[str, Option(help="onnx or caffe.")] = "onnx",
    raw_pixels: Annotated[
        bool, Option("--raw-pixels", help="onnx: put the mean and the scale inside the model.")
    ] = False,
    channel_order: ChannelOrder = None,
) -> None:
    """Write a model that runs without this fork."""
    print(
        rankcaffe.export_model(
            model,
            out,
            format=format,
            weights=weights,
            raw_pixels=raw_pixels,
            channel_order=channel_order,
        )
    )


@_command("info")
def info(as_json: AsJson = False) -> None:
    """Show versions, the SIMD target, threads and GPUs."""
    (output.as_json if as_json else output.environment)(rankcaffe.info())
