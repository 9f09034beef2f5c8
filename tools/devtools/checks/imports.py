"""Python's imports point only down the layers."""

import ast
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

from devtools.checks.layers import Layers

PACKAGE = Layers(
    "__main__",
    "cli",
    "__init__",
    "sweeps report export prediction torch",
    "training",
    "runs",
    "nets",
    "data",
    "modules",  # The single files beside the folders.
    "reference",
)
DEVTOOLS = Layers("checks release", "setup", "series", "modules", "__init__")
# These generate nets and reports, so they run in the environment, on the installed product.
_USE_THE_PRODUCT = tuple(
    f"devtools.release.{name}" for name in ("example_nets", "kept_studies", "results_page")
)


def faults(root: Path) -> Iterator[str]:
    beside_tests = {path.stem for path in (root / "tests").iterdir()} - {"support", "devtools"}
    folders = {"tools": root / "tools", "tests": root, "benchmarks": root}
    for folder, base in folders.items():
        for file in sorted((root / folder).rglob("*.py")):
            module = ".".join(file.relative_to(base).with_suffix("").parts)
            for line, imported in _imports(file, module):
                if imported.partition(".")[0] in {*beside_tests, "tests"} - sys.stdlib_module_names:
                    reason: str | None = "what tests share belongs in tests/support"
                else:
                    reason = _objection(root / "tools", module, imported)
                if reason:
                    yield f"{file.relative_to(root)}:{line}: imports {imported}, but {reason}"


def _imports(file: Path, module: str) -> Iterator[tuple[int, str]]:
    """Also those inside functions, and those for the type checker."""
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from ((node.lineno, f"{origin}.{alias.name}") for alias in node.names)


def _objection(tools: Path, module: str, imported: str) -> str | None:
    ours, theirs = module.partition(".")[0], imported.partition(".")[0]
    if theirs in sys.stdlib_module_names:
        return None
    if module.startswith("rankcaffe.reference."):
        is_allowed = theirs == "numpy" or f"{imported}.".startswith("rankcaffe.reference.")
        return None if is_allowed else "the reference uses NumPy alone"
    if ours == theirs and (layers := {"rankcaffe": PACKAGE, "devtools": DEVTOOLS}.get(ours)):
        return layers.objection(_part(tools, module), _part(tools, imported))
    if ours == "devtools" and not (module in _USE_THE_PRODUCT and theirs == "rankcaffe"):
        return "devtools uses the standard library alone"
    if ours == "rankcaffe" and theirs in ("devtools", "support", "benchmarks"):
        return f"{theirs} is not in the wheel"
    if ours == "tests" and theirs == "benchmarks":
        return "what tests and benchmarks share belongs in tests/support"
    return None


def _part(tools: Path, module: str) -> str:
    package, name = f"{module}.__init__".split(".")[:2]
    if name in ("__init__", "__main__") or (tools / package / name / "__init__.py").exists():
        return name
    return "modules" if (tools / package / f"{name}.py").exists() else "__init__"
