"""Builds C++ against the user's own framework, whose ABI changes from release to release."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ._errors import NotFoundError, UnsupportedError
from ._wheels import get_include, get_library

# A source that includes a framework's headers takes the compiler over a gigabyte.
_MOST_COMPILERS = 4


def _compiler(framework: str) -> list[str]:
    command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(command[0]) is None:
        raise NotFoundError(
            f"oarlock builds its extension for {framework} on first use, and found no compiler "
            f"named {command[0]!r}; install g++ 12 or later, or name a compiler in CXX"
        )
    return command


def _cache() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home).absolute() / "oarlock" / "extensions"


def _digest(sources: Path, settings: Sequence[str]) -> str:
    digest = hashlib.sha256(repr(list(settings)).encode())
    for folder in (sources, Path(get_include()) / "oarlock"):
        for file in sorted(path for path in folder.iterdir() if path.is_file()):
            digest.update(os.fsencode(file.name) + b"\0" + file.read_bytes())
    return digest.hexdigest()[:16]


def _run(command: Sequence[str], framework: str, log: Path) -> None:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode == 0:
        return
    log.write_text(f"{shlex.join(command)}\n{done.stdout}{done.stderr}", errors="replace")
    lines = done.stderr.splitlines() or [f"it ended with status {done.returncode}"]
    first = next((line for line in lines if "error" in line), lines[-1])
    raise UnsupportedError(
        f"{command[0]} could not build oarlock's extension for {framework}: {first.strip()}\n"
        f"It needs g++ 12 or later, or a compiler named in CXX. The whole output is in {log}"
    )


def _make(
    library: Path, framework: str, sources: Path, flags: Sequence[str], link: Sequence[str]
) -> None:
    compiler, log = _compiler(framework), library.with_name("build.log")
    files = sorted(sources.glob("*.cpp"))
    print(f"oarlock: building the extension for {framework}, once", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as work:

        def compile_one(file: Path) -> str:
            output = f"{work}/{file.stem}.o"
            _run([*compiler, *flags, "-c", str(file), "-o", output], framework, log)
            return output

        objects = []
        pool = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_COMPILERS))
        try:
            for count, output in enumerate(pool.map(compile_one, files), 1):
                objects.append(output)
                print(f"oarlock: compiled {count} of {len(files)}", file=sys.stderr, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
        linked = f"{work}/{library.name}"
        _run([*compiler, "-shared", *objects, get_library(), *link, "-o", linked], framework, log)
        os.replace(linked, library)  # so that the library is whole wherever it exists


def build(
    name: str,
    version: str,
    sources: Path,
    *,
    identity: Sequence[str] = (),
    includes: Sequence[str] = (),
    flags: Sequence[str] = (),
    link: Sequence[str] = (),
) -> Path:
    """Returns the library made of the `.cpp` files in `sources`, building it on first use.

    It is alone among the libraries in its folder, and is kept for this `version` of the framework
    `name`. `identity` tells apart builds of one version. Paths are no part of the key, so
    environments share a build; load the framework's own libraries before this one.
    """
    framework = f"{name} {version}"
    key = _digest(sources, [os.uname().machine, *identity, *flags])
    folder = _cache() / f"{name.lower()}-{version}-{key}"
    library = folder / f"liboarlock_{name.lower()}.so"
    if library.exists():
        return library
    paths = [word for path in (get_include(), *includes) for word in ("-isystem", path)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # every rank of a job arrives here at once
            if not library.exists():
                _make(library, framework, sources, ["-std=c++20", "-fPIC", *paths, *flags], link)
    except OSError as error:
        raise UnsupportedError(
            f"cannot build oarlock's extension for {framework} in {folder}: {error}; "
            "XDG_CACHE_HOME chooses another folder"
        ) from error
    return library
