"""The published data sets: their sizes, classes, addresses and readers."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rankcaffe.data import cifar, idx, norb, own_images
from rankcaffe.data.depth import PixelRange
from rankcaffe.data.images import Shape
from rankcaffe.data.records import Contents
from rankcaffe.options import DataSpec, parse_folds


@dataclass(frozen=True)
class Published:
    shape: Shape
    classes: tuple[str, ...]
    train_count: int
    test_count: int
    mirrors: tuple[str, ...]
    sha256: Mapping[str, str | None]  # By file name; None where no checksum is published.
    other_archives: tuple[str, ...] = ()
    installed_at: Path | None = None


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _by_name(names: list[str] | tuple[str, ...], *sums: str) -> dict[str, str]:
    return dict(zip(names, sums, strict=True))


_MNIST = Published(
    (1, 28, 28),
    _numbered(10),
    60_000,
    10_000,
    (
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
    ),
    _by_name(
        idx.FILES,
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
)
_FASHION_MNIST = dataclasses.replace(
    _MNIST,
    classes=(
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ),
    mirrors=(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ),
    sha256=_by_name(
        idx.FILES,
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
    installed_at=Path("/usr/share/datasets/fashion-mnist"),
)
_CIFAR10 = Published(
    cifar.SHAPE,
    ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
    50_000,
    10_000,
    ("https://www.cs.toronto.edu/~kriz/", "https://cave.cs.toronto.edu/kriz/"),
    {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    other_archives=("cifar-10-python.tar.gz",),
)
_CIFAR100 = dataclasses.replace(
    _CIFAR10,
    classes=_numbered(100),
    sha256={
        "cifar-100-binary.tar.gz": (
            "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
        )
    },
    other_archives=("cifar-100-python.tar.gz",),
)
_SMALL_NORB = Published(
    (2, 96, 96),
    ("animal", "human", "airplane", "truck", "car"),
    24_300,
    24_300,
    ("https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/",),
    _by_name(
        norb.file_names(small=True),
        "5ffd6272a07d32695ee1082a26a41a93a37aab8c28da047f8c34ed348d214873",
        "2784e542c1922060691090952b6cd6278879a216c90f81476f0f00256d42cdaa",
        "cf7104eed3e51174d2f65b66d1e5878b9da233b886f161b0d88f4510ba2c7474",
        "ecaf6d5bb8c3bc5eab9cf0258f6d2198dd474e016e374836fc097f2e5ff509ff",
    ),
)
_NORB_FOLD_PAIRS = 29_160
_DEFAULTS: dict[str, dict[str, str | int]] = {
    "cifar100": {"labels": "fine"},
    "norb": {"folds": "1,2", "size": 48},
    "smallnorb": {"size": 48},
}


def with_defaults(spec: DataSpec) -> DataSpec:
    given = {name: value for name, value in vars(spec).items() if value is not None}
    # For the user's own images, the share depends on the splits that they come with.
    share = None if spec.dataset == "folder" else 0.0
    return DataSpec(**{"validation": share, **_DEFAULTS.get(spec.dataset, {}), **given})


def published(spec: DataSpec) -> Published | None:
    """Describe the data set as its authors publish it; None for the user's own images."""
    if spec.dataset == "norb":
        folds = parse_folds(with_defaults(spec).folds or "")
        return Published(
            (2, 108, 108),
            (*_SMALL_NORB.classes, "blank"),
            len(folds) * _NORB_FOLD_PAIRS,
            2 * _NORB_FOLD_PAIRS,
            ("https://cs.nyu.edu/~ylclab/data/norb-v1.0/",),
            dict.fromkeys(norb.file_names(small=False, folds=folds)),
        )
    if spec.labels == "coarse":
        return dataclasses.replace(_CIFAR100, classes=_numbered(20))
    return {
        "mnist": _MNIST,
        "fashion-mnist": _FASHION_MNIST,
        "cifar10": _CIFAR10,
        "cifar100": _CIFAR100,
        "smallnorb": _SMALL_NORB,
    }.get(spec.dataset)


def read_contents(spec: DataSpec, source: Path, pixel_range: PixelRange | None) -> Contents:
    """Find the data set's files, and return their readers."""
    entry = published(spec)
    if entry is None:
        return own_images.read(source, spec.size, pixel_range)
    # One of a data set's files stands for those beside it.
    directory = source if source.is_dir() else source.parent
    if spec.dataset.endswith("mnist"):
        contents = idx.read(directory, spec.dataset, entry.classes)
    elif spec.dataset.endswith("norb"):
        contents = norb.read(directory, list(entry.sha256), entry.classes)
    else:
        contents = cifar.read(directory, with_defaults(spec).labels, entry.classes)
    return dataclasses.replace(contents, count=entry.train_count + entry.test_count)
