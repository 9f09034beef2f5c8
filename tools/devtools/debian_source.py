"""Pinned tarballs of Debian's source packages, fetched once from wherever a copy is."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from devtools.project import SetupError, announce, capture

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Pin:
    package: str
    suite: str
    file: str
    sha256: str
    homes: Sequence[str] = ()  # Addresses that keep the file after the mirrors have dropped it.

    def verified(self, tarball: Path) -> Path:
        if fault := self._fault(tarball):
            raise SetupError(f"{tarball} {fault}, {self.sha256}")
        return tarball

    def _fault(self, tarball: Path) -> str:
        found = hashlib.sha256(tarball.read_bytes()).hexdigest()
        return "" if found == self.sha256 else f"has SHA-256 {found}, not the pinned one"

    def fetch(self, url: str = "") -> Path:
        """Return the verified copy in the user's cache. With `url`, ask nowhere else for it."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rankcaffe"
        kept, failures = cache / self.file, []
        if kept.is_file():
            if not (fault := self._fault(kept)):
                return kept
            failures.append(f"{kept}: {fault}")
        cache.mkdir(parents=True, exist_ok=True)
        for origin, get in self._origins(url):
            announce(f"Fetching the source of {self.package} from {origin}")
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                fetched = Path(scratch, self.file)
                try:
                    get(fetched)
                    if not (fault := self._fault(fetched)):
                        return fetched.replace(kept)
                except (OSError, SetupError) as error:
                    fault = str(error).strip().rpartition("\n")[2]
                failures.append(f"{origin}: {fault}")
        raise SetupError(
            "\n".join(
                [
                    f"could not fetch {self.file}, with SHA-256 {self.sha256}:",
                    *(f"  {failure}" for failure in failures),
                    f"Any copy of that file will do. Save it as {kept}",
                ]
            )
        )

    def _origins(self, url: str) -> Iterator[tuple[str, Callable[[Path], None]]]:
        if not url:
            yield "this machine's apt mirror", partial(_fetch_with_apt, self)
        for address in [url] if url else self.homes:
            yield address, partial(_download, address)


def _download(url: str, target: Path) -> None:
    import http.client  # Slow to import, and rarely needed.
    import urllib.request

    try:
        reply = urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)
        with reply, target.open("wb") as file:
            shutil.copyfileobj(reply, file)
    except (http.client.HTTPException, ValueError) as error:
        raise SetupError(repr(error)) from error


def _fetch_with_apt(pin: Pin, target: Path) -> None:
    if not shutil.which("apt-get"):
        raise SetupError("there is no apt here")
    scratch = target.parent
    listed = capture("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
    mirrors = sorted(dict.fromkeys(listed.split()), key=lambda uri: not uri.endswith("/debian/"))
    (scratch / "lists/partial").mkdir(parents=True)
    # Private lists leave the system's apt set-up alone. The pinned hash is what is trusted.
    apt = [
        "apt-get",
        f"-oDir::Etc::SourceList={scratch}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={scratch}/lists",
        f"-oDir::Cache={scratch}",
    ]
    failures = []
    for mirror in mirrors:
        (scratch / "sources.list").write_text(f"deb-src [trusted=yes] {mirror} {pin.suite} main\n")
        try:
            capture(*apt, "update")
            capture(*apt, "source", "--download-only", pin.package, cwd=scratch)
            return
        except SetupError as error:
            failures.append(str(error))
    raise SetupError(failures[0] if failures else "apt knows no mirror")
