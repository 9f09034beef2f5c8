"""`scripts/examples`: writes prototxt/. It runs on the installed product."""

from pathlib import Path

from rankcaffe.data.prepare import expected_data
from rankcaffe.nets.generate import generate
from rankcaffe.options import DataSpec, Recipe

EXAMPLES = {
    **{
        f"{dataset}/{pool}": Recipe(pool=pool)
        for dataset in ("mnist", "cifar10", "cifar100", "norb")
        for pool in ("rankave", "rankweighting", "rankstochastic")
    },
    **{
        f"cifar10/pernodedrop-{head}": Recipe(arch="pernodedrop", head=head)
        for head in ("drop", "gaussian", "fixed")
    },
    "cifar10/pernodedrop-ramp": Recipe(arch="pernodedrop", dropout_schedule="0->0.3*10"),
    "mnist/dropout-schedule": Recipe(arch="lenet", dropout_schedule="0*3:0.5"),
}


def write_examples() -> None:
    for name, recipe in EXAMPLES.items():
        folder = Path("prototxt", name)
        folder.mkdir(parents=True, exist_ok=True)
        job = generate(expected_data(DataSpec(folder.parent.name)), recipe, gpus=[])
        job.ending_on_a_test().write(folder)


if __name__ == "__main__":
    write_examples()
