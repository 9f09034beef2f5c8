"""Times an installed CUDA build: `kernels`, or whole `steps`. It prints a line for each figure."""

import argparse
import sys
from pathlib import Path

import caffe

from benchmarks.gpu import speed, steps
from benchmarks.gpu.library import Library


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("part", choices=("kernels", "steps"))
    if parser.parse_args().part == "steps":
        figures = steps.figures()
    else:
        kernels = Path(caffe.__file__).with_name("libcaffe_kernels.so")
        figures = speed.figures(Library(kernels, "cuda"))
    sys.stdout.writelines(f"{figure}\n" for figure in figures)


if __name__ == "__main__":
    main()
