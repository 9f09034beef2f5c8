"""Writes the type stubs of the caffe package, with pybind11-stubgen and mypy-protobuf."""

import ast
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from devtools.project import Project, capture

REFINEMENTS = Path(__file__).with_name("refinements.pyi")


def write(project: Project, bindings: Path, protoc: str, out: Path) -> None:
    """Fill `out`/caffe. `bindings` is the built extension module."""
    package = out / "caffe"
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        _write_messages(project.tree / "src", protoc, Path(scratch), out)
        # On its own, the module needs none of the packages that `import caffe` does.
        stubgen = (sys.executable, "-B", "-m", "pybind11_stubgen", "--ignore-all-errors")
        capture(*stubgen, "--output-dir", scratch, "_caffe", cwd=bindings.parent)
        stub = ast.parse(Path(scratch, "_caffe.pyi").read_text())
    # It takes the exceptions, whose names start with "caffe.", for imports.
    stub.body = [node for node in stub.body if getattr(node, "module", "") != "caffe"]
    stub.body = [node for node in stub.body if not _is_private_class(node)]
    for node in stub.body:
        if isinstance(node, ast.ClassDef):  # Pickling keeps the types that `object` gives it.
            node.body = [each for each in node.body if _name(each) != "__reduce_ex__"]
            node.body = node.body or [ast.Pass()]
    refine(stub, ast.parse(REFINEMENTS.read_text()))
    stub.body.sort(key=lambda node: not isinstance(node, ast.Import | ast.ImportFrom))
    (package / "_caffe.pyi").write_text(ast.unparse(stub) + "\n")
    exports = ast.parse((project.tree / "python/caffe/__init__.py").read_text())
    (package / "__init__.pyi").write_text(_exported(exports, set(map(_name, stub.body))))
    (package / "py.typed").touch()


def _write_messages(sources: Path, protoc: str, scratch: Path, out: Path) -> None:
    plugin = scratch / "protoc-gen-mypy"  # The environment's own command need not be on PATH.
    plugin.write_text(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -m mypy_protobuf.main\n")
    plugin.chmod(0o755)
    options = (f"--plugin={plugin}", f"--mypy_out={out}")
    capture(protoc, *options, "caffe/proto/caffe.proto", cwd=sources)


def _is_private_class(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and node.name.startswith("_")


def _name(node: ast.stmt) -> str:
    if isinstance(node, ast.AnnAssign):
        return ast.unparse(node.target)
    return node.name if isinstance(node, ast.ClassDef | ast.FunctionDef) else ast.unparse(node)


def refine(stub: ast.Module | ast.ClassDef, better: ast.Module | ast.ClassDef) -> None:
    """Merge classes of one name, and let every other member of `better` replace its namesakes."""
    classes = {node.name: node for node in stub.body if isinstance(node, ast.ClassDef)}
    added = []
    for node in better.body:
        if isinstance(node, ast.ClassDef) and node.name in classes:
            refine(classes[node.name], node)
        else:
            added.append(node)
    replaced = set(map(_name, added))
    stub.body = [node for node in stub.body if _name(node) not in replaced] + added


def _exported(module: ast.Module, in_bindings: set[str]) -> str:
    """A stub exports only what it imports with `as` or with a star."""
    lines = ["from ._caffe import *", "from ._caffe import __version__ as __version__"]
    for node in module.body:
        if isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            names = (alias for alias in node.names if alias.name not in {"*", *in_bindings})
            lines += [f"from {origin} import {a.name} as {a.asname or a.name}" for a in names]
    return "\n".join(lines) + "\n"
