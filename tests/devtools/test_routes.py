"""The choice between the system's packages and conda-forge's, on machines made of scripts."""

import ast
import os
import shutil
import sys
from pathlib import Path

import pytest

from devtools.project import Project, SetupError
from devtools.setup import bootstrap, conda_packages, launch
from devtools.setup.variants import CPU

ROOT = Project().root
CURRENT = {"g++": "4:13.2.0-7ubuntu1", "libhwy-dev": "1.0.7-8.1build1", "graphviz": "2.42.2-9"}
OLD_HIGHWAY = CURRENT | {"libhwy-dev": "0.16.0-2"}
# The environment's Python only makes venvs, and a venv is a link to it.
CONDA = """prefix=${4#--prefix=}
mkdir -p "$prefix/bin"
printf '#!/bin/sh\\nmkdir -p "$3/bin" && ln -sf "$0" "$3/bin/python"\\n' > "$prefix/bin/python"
chmod +x "$prefix/bin/python"
"""
needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg"), reason="dpkg compares the versions")


class Machine:
    def __init__(self, folder, monkeypatch):
        self.bin, self.log, self.monkeypatch = folder / "bin", folder / "log", monkeypatch
        self.project = Project(folder / "check out")
        self.venv = self.project.root / ".venv"
        self.bin.mkdir()
        self.log.touch()
        self.project.root.mkdir()
        shutil.copy(ROOT / "environment.yml", self.project.root)
        (self.project.root / "debian-packages.txt").write_text(" ".join(CURRENT))
        for name in ("env", "mkdir", "ln", "chmod", "dpkg"):
            if found := shutil.which(name):
                (self.bin / name).symlink_to(found)
        self.program("python", 'mkdir -p "$3/bin" && ln -sf "$0" "$3/bin/python"')
        monkeypatch.setattr(sys, "executable", str(self.bin / "python"))
        monkeypatch.setattr(sys, "base_prefix", "/opt/python")
        monkeypatch.setattr(os, "geteuid", lambda: 1000)
        monkeypatch.setattr(bootstrap, "_install_requirements", lambda *_: None)
        for module in (bootstrap, launch):
            monkeypatch.setattr(module, "Project", lambda: self.project)

    def program(self, name, script=""):
        (self.bin / name).write_text(f'#!/bin/sh\necho "{name} $*" >> "{self.log}"\n{script}')
        (self.bin / name).chmod(0o755)

    def apt(self, installed, offered, root=False):
        listed = "".join(f"installed {name} {version}\n" for name, version in installed.items())
        self.program("dpkg-query", f"printf '{listed}'")
        entry = "{}:\n  Installed: (none)\n  Candidate: {}\n  Version table:\n"
        self.program(
            "apt-cache", f"printf '{''.join(map(entry.format, offered, offered.values()))}'"
        )
        self.program("apt-get")
        self.monkeypatch.setattr(os, "geteuid", lambda: 0 if root else 1000)

    def calls(self, start):
        return [line for line in self.log.read_text().splitlines() if line.startswith(start)]

    def route(self):
        bootstrap.ensure_environment(variant=CPU, build=False)
        return "conda" if ".conda" in (self.venv / "bin/python").resolve().parts else "system"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    made, before = Machine(tmp_path, monkeypatch), dict(os.environ)
    os.environ.clear()
    os.environ["PATH"] = str(made.bin)
    yield made
    os.environ.clear()
    os.environ.update(before)


@needs_dpkg
@pytest.mark.parametrize(
    ("installed", "offered", "root", "reason"),
    [
        ({}, CURRENT, False, "the system's packages are missing"),
        ({}, OLD_HIGHWAY, True, "libhwy-dev is 0.16.0-2, older than 1.0.3"),
        (OLD_HIGHWAY, OLD_HIGHWAY, False, "libhwy-dev is 0.16.0-2, older than 1.0.3"),
        ({}, CURRENT | {"libhwy-dev": "(none)"}, True, "apt has no libhwy-dev"),
    ],
)
def test_conda_steps_in_and_says_why(machine, capfd, installed, offered, root, reason):
    machine.apt(installed, offered, root)
    machine.program("micromamba", CONDA)
    assert machine.route() == "conda"
    assert reason in capfd.readouterr().err
    assert not machine.calls("apt-get install")


@needs_dpkg
def test_root_installs_what_apt_has_once(machine):
    machine.apt({"g++": "12"}, {"libhwy-dev": "1.0.3-3+deb12u1"}, root=True)
    machine.program("micromamba", CONDA)
    assert [machine.route(), machine.route()] == ["system", "system"]
    (call,) = machine.calls("apt-get install")
    assert call.endswith("--no-install-recommends libhwy-dev -qq")


@needs_dpkg
def test_an_optional_package_is_no_reason_to_leave_the_system(machine):
    machine.apt({"g++": "12", "libhwy-dev": "1.2.0-2"}, CURRENT)
    assert machine.route() == "system"


@needs_dpkg
def test_a_user_whom_sudo_refuses_gets_conda(machine, monkeypatch):
    machine.apt({}, CURRENT)
    machine.program("sudo", "exit 1")
    machine.program("conda", CONDA)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert machine.route() == "conda"
    assert machine.calls("sudo") == ["sudo --validate"]


@pytest.mark.parametrize(
    ("has_apt", "way"), [(True, "apt-get install"), (False, "RANKCAFFE_LIBRARIES=system")]
)
def test_with_neither_both_ways_are_named(machine, has_apt, way):
    if has_apt:
        machine.apt({}, CURRENT)
    with pytest.raises(SetupError, match=f"(?s)micromamba, mamba or conda.*{way}.* libhwy-dev"):
        machine.route()


def test_a_venv_that_was_built_without_apt_is_kept(machine):
    machine.program("micromamba", CONDA)
    os.environ["RANKCAFFE_LIBRARIES"] = "system"
    assert machine.route() == "system"
    (machine.venv / "rankcaffe-build.txt").touch()
    del os.environ["RANKCAFFE_LIBRARIES"]
    assert machine.route() == "system"


def test_the_environment_is_made_again_only_when_its_file_changes(machine):
    machine.program("mamba", CONDA)
    os.environ["CPATH"] = "/a/cluster/module"
    machine.route()
    assert "CPATH" not in os.environ
    assert Path(os.environ["CXX"]).is_relative_to(machine.project.root / ".conda")
    (cache := machine.project.build / "cpu/CMakeCache.txt").touch()
    machine.apt(CURRENT, CURRENT)
    assert (machine.route(), len(machine.calls("mamba")), cache.exists()) == ("conda", 1, True)
    with (machine.project.root / "environment.yml").open("a") as file:
        file.write("  - another\n")
    assert (machine.route(), len(machine.calls("mamba")), cache.exists()) == ("conda", 2, False)


def test_a_change_of_route_forgets_the_other_compiler(machine):
    machine.program("micromamba", CONDA)
    cache = machine.project.build / "cpu/CMakeCache.txt"
    for wanted in ("conda", "system", "conda"):
        os.environ["RANKCAFFE_LIBRARIES"] = wanted
        assert (machine.route(), cache.exists()) == (wanted, False)
        cache.parent.mkdir(exist_ok=True)
        cache.touch()
    os.environ["RANKCAFFE_LIBRARIES"] = "spack"
    with pytest.raises(SetupError, match="must be system or conda, not spack"):
        machine.route()


def test_a_half_made_environment_is_not_taken_for_whole(machine):
    machine.program("not-on-path", f"{CONDA}exit 1")
    os.environ["CONDA_EXE"] = str(machine.bin / "not-on-path")
    with pytest.raises(SetupError, match="not-on-path could not make"):
        machine.route()
    assert not conda_packages.Environment(machine.project).is_current()


def test_an_old_python_hands_over_to_condas(machine, monkeypatch, capfd):
    machine.program("micromamba", CONDA)
    started = []
    monkeypatch.setattr(os, "execve", lambda *arguments: started.extend(arguments))
    monkeypatch.setattr(sys, "argv", ["scripts/run", "train", "my data"])
    with monkeypatch.context() as old, pytest.raises(SystemExit):
        old.setattr(sys, "version_info", (3, 10, 12))
        launch.launch(lambda: pytest.fail("it ran on the old Python"))
    python = machine.project.root / ".conda/3.11/bin/python"
    assert started[:2] == [python, [str(python), *sys.argv]]
    assert "Python 3.10 is older than 3.11" in capfd.readouterr().err


@pytest.mark.parametrize("name", ["project", "setup/launch", "setup/conda_packages"])
def test_what_runs_before_that_suits_python_36(name):
    module = ast.parse((ROOT / f"tools/devtools/{name}.py").read_text(), feature_version=(3, 6))
    for node in ast.walk(module):
        annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
        assert not isinstance(annotation, ast.Subscript | ast.BinOp), f"quote line {node.lineno}"
