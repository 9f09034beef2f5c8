"""The architectures, each with the way its authors train it. docs/nets.md has the tables."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field

import caffe
from caffe import params as P
from caffe.proto.caffe_pb2 import FillerParameter, NetParameter

from rankcaffe.data import whitening
from rankcaffe.data.dataset import Dataset
from rankcaffe.nets import modern_nets, modern_recipes, pretrained
from rankcaffe.nets.builder import Fields, NetBuilder, learning
from rankcaffe.nets.heads import PER_NODE_HEADS, PER_NODE_RATE
from rankcaffe.nets.optimization import decay_for, is_adaptive, rate_for
from rankcaffe.nets.pooling import TAKE_P_A
from rankcaffe.options import Recipe, to_values

_XAVIER = {"type": "xavier"}
_GLOROT = {"type": "xavier", "variance_norm": FillerParameter.AVERAGE}
_HE = {"type": "msra"}
_LEAKY: Fields = {"negative_slope": 0.33}


def _gaussian(std: float) -> Fields:
    return {"type": "gaussian", "std": std}


@dataclass(frozen=True)
class Architecture:
    layers: Callable[[NetBuilder, Dataset], NetParameter]
    solver: Fields
    select_num: int
    head: str
    # A published recipe has these two, and the others make their defaults of the data.
    learning_rate: float | None = None
    epochs: int | None = None
    fit: Callable[[Dataset, Recipe], Recipe] | None = None
    rate_steps: tuple[float, ...] = ()  # Shares of the run after which the rate falls tenfold.
    batch_size: int = 128
    dropout_ratio: float = 0.5
    scale: float | None = None
    subtracts_mean: bool = False
    mean_pixel: tuple[float, ...] = ()
    whitens: bool = False


@dataclass(frozen=True)
class _PaperNet:
    """One column of the rank-pooling authors' configurations."""

    filters: tuple[int, int, int] = (64, 64, 64)
    dense: int = 500
    activation: Fields = field(default_factory=dict)
    for_digits: bool = False

    def __call__(self, net: NetBuilder, dataset: Dataset) -> NetParameter:
        filler = _XAVIER if self.for_digits else _gaussian(0.01)
        for block, filters in enumerate(self.filters, 1):
            start = _gaussian(0.0001) if block == 1 and not self.for_digits else filler
            rates = (1, 1 if block == 3 else 2)
            net.convolution(f"conv{block}", filters, 5, pad=2, **learning(start, rates))
            net.activation(block, **self.activation)
            net.pool(f"pool{block}", 3)
            if block < 3 and not self.for_digits:
                region = P.LRN.WITHIN_CHANNEL
                net.add(
                    f"norm{block}", "LRN", local_size=9, alpha=0.001, beta=0.75, norm_region=region
                )
        net.dense("dense", self.dense, **learning(filler, (1, 2)))
        net.activation(4, **self.activation)
        net.dropout(4)
        # An adaptive optimiser would take the authors' factors, made for SGD's steps, literally.
        is_plain = self.for_digits or is_adaptive(net.recipe.optimizer)
        rates_and_decays = [(1, 2)] if is_plain else [(100, 200), (250, 0)]
        classifier = learning(filler, *rates_and_decays)
        net.add("scores", "InnerProduct", num_output=len(dataset.classes), **classifier)
        return net.finish("HingeLoss", norm=P.HingeLoss.L2) if self.for_digits else net.finish()


def _nin(net: NetBuilder, dataset: Dataset) -> NetParameter:
    """Not quite as published, where the signal fades on its way up and the class maps die."""
    net.add("contrast", "MVN", across_channels=True)
    frozen: Fields = {"bias_term": False, "param": {"lr_mult": 0, "decay_mult": 0}}
    net.convolution(
        whitening.LAYER_NAME, dataset.shape[0], whitening.SIDE, pad=whitening.SIDE // 2, **frozen
    )

    blocks = ((5, (192, 160, 96)), (5, (192, 192, 192)), (3, (192, 192)))
    for block, (kernel, widths) in enumerate(blocks, 1):
        for letter, filters in zip("abc", widths, strict=False):
            side, fields = kernel if letter == "a" else 1, learning(_HE, (1, 2), (1, 0))
            net.convolution(f"conv{block}{letter}", filters, side, pad=side // 2, **fields)
            net.activation(f"{block}{letter}", **_LEAKY)
        if block < 3:
            net.pool(f"pool{block}", 3)
            net.dropout(block)
    average = {"pool": P.Pooling.AVE, "global_pooling": True}
    classifier = learning(_gaussian(0.05), (0.1, 0.1), (1, 0))
    if net.recipe.head in PER_NODE_HEADS:
        # The net has no dense layer to mask, so its classifier becomes one.
        net.add("pool3", "Pooling", **average)
        net.dense("scores", len(dataset.classes), **classifier)
    else:
        net.convolution("conv3c", len(dataset.classes), 1, **classifier)
        net.add("scores", "Pooling", **average)
    return net.finish()


def _pernodedrop(net: NetBuilder, dataset: Dataset) -> NetParameter:
    for block, filters in enumerate((32, 64), 1):
        for letter, pad in (("a", 1), ("b", 0)):
            net.convolution(f"conv{block}{letter}", filters, 3, pad=pad, weight_filler=_GLOROT)
            net.activation(f"{block}{letter}")
        net.pool(f"pool{block}", 2, round_mode=P.Pooling.FLOOR)
    net.dense("dense", 256, weight_filler=_GLOROT)
    net.activation(3)
    net.dropout(3)
    net.add("scores", "InnerProduct", num_output=len(dataset.classes), weight_filler=_GLOROT)
    return net.finish()


def _lenet(net: NetBuilder, dataset: Dataset) -> NetParameter:
    fields = learning(_XAVIER, (1, 2))
    for block, filters in enumerate((20, 50), 1):
        net.convolution(f"conv{block}", filters, 5, **fields)
        net.pool(f"pool{block}", 2)
    net.dense("dense", 500, **fields)
    net.activation(3)
    net.dropout(3)
    net.add("scores", "InnerProduct", num_output=len(dataset.classes), **fields)
    return net.finish()


def _shares(total: int, *steps: int) -> tuple[float, ...]:
    return tuple(step / total for step in steps)


_PAPER_CIFAR10 = Architecture(
    _PaperNet(),
    solver={"momentum": 0.9, "weight_decay": 0.001},
    learning_rate=0.001,
    epochs=300,
    select_num=8,
    head="dropout",
    rate_steps=_shares(117_000, 46_800, 93_600),
    subtracts_mean=True,
)
_PAPER_CIFAR100 = dataclasses.replace(
    _PAPER_CIFAR10,
    layers=_PaperNet(activation={"kind": "PReLU"}),
    epochs=218,
    select_num=4,
    rate_steps=_shares(85_020, 39_000, 78_000),
)
_PAPER_MNIST = dataclasses.replace(
    _PAPER_CIFAR10,
    layers=_PaperNet(for_digits=True),
    learning_rate=0.01,
    epochs=250,
    select_num=5,
    scale=1 / 256,
    subtracts_mean=False,
)
_PAPER_NORB = dataclasses.replace(
    _PAPER_CIFAR10,
    layers=_PaperNet((64, 64, 128), 512, _LEAKY),
    epochs=250,
    select_num=5,
    rate_steps=_shares(113_906, 19_110, 54_600, 91_000),
    subtracts_mean=False,
)
_PAPER = {
    "mnist": _PAPER_MNIST,
    "fashion-mnist": _PAPER_MNIST,
    "cifar10": _PAPER_CIFAR10,
    "folder": _PAPER_CIFAR10,
    "cifar100": _PAPER_CIFAR100,
    "norb": _PAPER_NORB,
    "smallnorb": _PAPER_NORB,
}
_OTHERS = {
    "nin": Architecture(
        _nin,
        solver={"momentum": 0.9, "weight_decay": 0.0001, "clip_gradients": 2},
        learning_rate=0.03,
        epochs=307,
        select_num=5,
        head="dropout",
        rate_steps=_shares(120_000, 100_000),
        whitens=True,
    ),
    "pernodedrop": Architecture(
        _pernodedrop,
        solver={"type": "Adam", "momentum": 0.9, "momentum2": 0.999, "lr_policy": "fixed"},
        learning_rate=0.0001,
        epochs=50,
        select_num=2,
        head="drop",
        dropout_ratio=0.2,
        scale=1 / 255,
    ),
    "lenet": Architecture(
        _lenet,
        solver={
            "momentum": 0.9,
            "weight_decay": 0.0005,
            "lr_policy": "inv",
            "gamma": 0.0001,
            "power": 0.75,
        },
        learning_rate=0.01,
        epochs=10,
        select_num=2,
        head="dense",
        batch_size=64,
        scale=1 / 256,
    ),
    "fast": Architecture(
        modern_nets.fast,
        solver={"type": "Nesterov", "momentum": 0.9},
        fit=modern_recipes.fast,
        select_num=2,
        head="dense",
        dropout_ratio=0.2,
        scale=1 / 64,
        mean_pixel=(120,),
    ),
    "resnet18": Architecture(
        modern_nets.resnet18,
        solver={"type": "AdamW", "momentum": 0.9, "momentum2": 0.999},
        fit=modern_recipes.resnet18,
        select_num=5,
        head="dense",
        dropout_ratio=0.2,
        scale=pretrained.SCALE,
        mean_pixel=pretrained.MEAN_PIXEL,
    ),
}


def architecture(recipe: Recipe, dataset: str) -> Architecture:
    assert recipe.arch
    return _PAPER[dataset] if recipe.arch == "paper" else _OTHERS[recipe.arch]


def with_defaults(recipe: Recipe, dataset: str) -> Recipe:
    """Fill in the architecture's defaults, and clear the options that have no effect.

    Those that depend on the data are left to `fitted`.
    """
    arch = recipe.arch or ("fast" if dataset == "folder" else "paper")
    recipe = dataclasses.replace(recipe, arch=arch, pool=recipe.pool or "max")
    defaults = architecture(recipe, dataset)
    scheduled = recipe.dropout_schedule is not None
    if recipe.dropout_schedule is not None:
        caffe.DropoutSchedule(recipe.dropout_schedule)  # Raises on a bad entry.
    head = recipe.head or defaults.head
    if recipe.head is None and head == "dense" and (scheduled or recipe.drop_rate is not None):
        head = "dropout"
    rate = recipe.drop_rate
    if rate is None:
        rate = defaults.dropout_ratio if head == "dropout" else PER_NODE_RATE
    # A global window grows with the images, so it gets half its cells, as in a net of the user's.
    is_global = modern_nets.GLOBAL_POOL in (recipe.pool_layers or "").split(",")
    select_num = recipe.select_num or (None if is_global else defaults.select_num)
    recipe = dataclasses.replace(
        recipe,
        select_num=select_num if recipe.pool == "rankave" else None,
        p_a=(recipe.p_a or 0.5) if recipe.pool in TAKE_P_A else None,
        head=head,
        head_layers=None if head == "dense" else recipe.head_layers,
        drop_rate=None if scheduled or head == "dense" else rate,
    )
    if defaults.fit:
        return recipe
    published = Recipe(
        epochs=defaults.epochs,
        batch_size=defaults.batch_size,
        learning_rate=defaults.learning_rate,
        mirror=False,
    )
    return _filled(recipe, published, defaults)


def fitted(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Fill in every default."""
    recipe = with_defaults(recipe, dataset.name)
    arch = architecture(recipe, dataset.name)
    return _filled(recipe, arch.fit(dataset, recipe), arch) if arch.fit else recipe


def _filled(recipe: Recipe, defaults: Recipe, arch: Architecture) -> Recipe:
    own, values = arch.solver.get("type", "SGD").lower(), to_values(defaults)
    values["learning_rate"] = rate_for(recipe.optimizer, own, values["learning_rate"])
    if "weight_decay" in values:
        values["weight_decay"] = decay_for(recipe.optimizer, own, values["weight_decay"])
    return Recipe(**(values | to_values(recipe)))
