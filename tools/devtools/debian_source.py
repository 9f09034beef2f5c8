"""Pinned tarballs of Debian's source packages, fetched once from the machine's own mirror."""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from devtools.project import SetupError, announce, capture


@dataclass(frozen=True)
class Pin:
    package: str
    suite: str
    file: str
    sha256: str

    def verified(self, tarball: Path, origin: str | Path = "") -> Path:
        found = hashlib.sha256(tarball.read_bytes()).hexdigest()
        if found != self.sha256:
            raise SetupError(
                f"{origin or tarball} has SHA-256 {found}, not the pinned {self.sha256}"
            )
        return tarball

    def fetch(self, url: str = "") -> Path:
        """Return the verified copy in the user's cache."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rankcaffe"
        if (cache / self.file).is_file():
            return self.verified(cache / self.file)
        announce(f"Fetching the source of {self.package}")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            fetched = Path(scratch, self.file)
            try:
                if url:
                    _download(url, fetched)
                else:
                    _fetch_with_apt(self, Path(scratch))
            except (OSError, SetupError) as error:
                raise SetupError(f"could not fetch {url or self.file}: {error}") from None
            return self.verified(fetched, url or self.file).replace(cache / self.file)


def _download(url: str, target: Path) -> None:
    import urllib.request  # Slow to import, and rarely needed.

    with urllib.request.urlopen(url, timeout=60) as reply, target.open("wb") as file:
        shutil.copyfileobj(reply, file)


def _fetch_with_apt(pin: Pin, scratch: Path) -> None:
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
