"""These work on the real series."""

import re
import subprocess
import sys
import tarfile

import pytest

from devtools.project import Project, SetupError
from devtools.series import upstream
from devtools.series.build_tree import BuildTree
from devtools.series.forks import FEATURES, apply_to, export
from devtools.series.patches import Series

PROJECT = Project()
FEATURE_FILES = {"pooling": "*/kernels/pooling*", "pernodedrop": "*per_node_drop*"}


def git(folder, *arguments):
    command = ["git", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def code_of(folder):
    files = (path for top in ("src", "include", "cmake") for path in (folder / top).rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in files if path.is_file()}


@pytest.fixture
def pristine(tmp_path):
    with tarfile.open(upstream.locate(PROJECT)) as archive:
        archive.extractall(tmp_path / "caffe", filter="tar")
    return tmp_path / "caffe"


def commit(folder):
    git(folder, "init")
    git(folder, "config", "user.name", "user")
    git(folder, "config", "user.email", "user@example.invalid")
    git(folder, "add", "--all")
    git(folder, "commit", "--message=Start")


@pytest.mark.parametrize("only", [None, *FEATURES])
def test_git_am_takes_the_export(tmp_path, pristine, only):
    commit(pristine)
    git(pristine, "am", *export(PROJECT, tmp_path / "out", only))
    for feature, files in FEATURE_FILES.items():
        assert bool(git(pristine, "ls-files", files)) == (only in (None, feature))
    if only is None:
        assert code_of(pristine) == code_of(PROJECT.tree)
        bodies = git(pristine, "log", "--format=%b%x00", "--min-parents=1").split("\0")[:-1]
        assert all(body.strip() and "Files:" not in body for body in bodies)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("only", "tests"),
    [
        ("pooling", "rank_pooling_layer,pooling_layer"),
        ("dropout", "fused_dropout,solver"),
        ("pernodedrop", "per_node_drop_layer"),
    ],
)
def test_each_feature_builds_alone_with_caffes_cmake(tmp_path, pristine, only, tests):
    apply_to(PROJECT, pristine, only)
    build = tmp_path / "build"
    defines = ["CPU_ONLY=ON", "BLAS=Open", f"BUILD_only_tests={tests}"]
    # Unoptimised and for one SIMD target, it takes a third of the time.
    defines += [
        f"Python_EXECUTABLE={sys.executable}",
        "CMAKE_CXX_FLAGS_RELEASE=-DHWY_COMPILE_ONLY_STATIC",
    ]
    configure = ["cmake", "-S", pristine, "-B", build, "-GNinja"]
    subprocess.run([*configure, *(f"-D{define}" for define in defines)], check=True)
    # The bindings are slow to compile, so only the smallest set of them is tried.
    targets = ["runtest", "pycaffe"] if only == "pooling" else ["runtest"]
    log = subprocess.check_output(["cmake", "--build", build, "--target", *targets], text=True)
    assert re.search(r"PASSED.* [1-9][0-9]* tests", log)


def test_the_series_applies_without_pernodedrop():
    tree = BuildTree(PROJECT)
    rest = [patch for patch in Series(PROJECT).patches() if patch.group != "pernodedrop"]
    head = tree.commit_patches(tree.applied().base, rest)
    assert "PerNodeDrop" not in tree.git("show", f"{head}:src/caffe/proto/caffe.proto")


@pytest.mark.parametrize("only", [*FEATURES, "all but pernodedrop"])
def test_what_is_kept_includes_nothing_that_is_left_out(only):
    series = Series(PROJECT)
    groups = FEATURES.get(only) or {patch.group for patch in series.patches()} - {"pernodedrop"}
    kept = [patch for patch in series.patches() if patch.group in groups]
    files = {path: owner.partition("/")[0] in groups for path, [owner] in series.owners().items()}
    code = [(PROJECT.sources / path).read_text() for path, is_kept in files.items() if is_kept]
    included = set(re.findall(r'#include "(.+)"', "\n".join(code + [patch.diff for patch in kept])))
    left_out = {path.partition("/")[2] for path, is_kept in files.items() if not is_kept}
    assert left_out
    assert not included & left_out


@pytest.mark.parametrize("in_git", [False, True])
def test_a_users_tree_is_patched_whole_or_not_at_all(pristine, in_git):
    solver = pristine / "src/caffe/solver.cpp"
    stock = solver.read_text()
    solver.write_text(stock.replace("loss /= param_.iter_size();", "loss /= 2;"))
    if in_git:
        commit(pristine)
    before = code_of(pristine)
    with pytest.raises(SetupError, match=r"snapshots.patch does not apply:\n.*solver.cpp:\d+"):
        apply_to(PROJECT, pristine)
    assert code_of(pristine) == before

    solver.write_text(stock + "// Mine.\n")
    if in_git:
        commit(pristine)
    apply_to(PROJECT, pristine)
    expected = code_of(PROJECT.tree)
    expected[solver.relative_to(pristine)] += b"// Mine.\n"
    assert code_of(pristine) == expected


def test_export_never_overwrites(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(SetupError, match="new or empty folder"):
        export(PROJECT, tmp_path)
