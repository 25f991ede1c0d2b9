#!/usr/bin/env python
"""Runs clang-tidy on the given source files, except on those that have already passed unchanged.

It needs the variables of jobs/env.sh, and a build. Each pass leaves an empty file in $LOCKSTEP_HOME/clang-tidy, whose
name is a hash of all that the result depends on. The checkout's path is not in the hash, so checkouts share results.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(os.environ["LOCKSTEP_ROOT"])
BUILD = Path(os.environ["LOCKSTEP_BUILD_DIR"])
ENVIRONMENT = Path(os.environ["LOCKSTEP_ENV"])
PASSED = Path(os.environ["LOCKSTEP_HOME"]) / "clang-tidy"
KEEP_UNUSED_SECONDS = 30 * 24 * 3600
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)

Entry = dict[str, str]  # One element of compile_commands.json.


def compile_commands() -> dict[Path, Entry]:
    """The fuzzer compiles the parsers again with sanitizers. Checking that second command would find nothing new."""
    entries: list[Entry] = json.loads((BUILD / "compile_commands.json").read_text())
    entries.sort(key=lambda entry: "-fsanitize=" not in entry["command"])
    return {Path(entry["file"]).resolve(): entry for entry in entries}


@cache
def includes_of(path: Path, folders: tuple[Path, ...]) -> list[Path]:
    """Ignores #if and the order of the search path, so it may list too many headers but never too few."""
    candidates = (folder / name for name in INCLUDE.findall(path.read_text()) for folder in (path.parent, *folders))
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


def inputs_of(source: Path, command: str) -> list[Path]:
    """The source, the project's headers that it reaches, the precompiled header's text and clang-tidy's settings."""
    words = shlex.split(command)
    folders = tuple(Path(word.removeprefix("-I")) for word in words if word.startswith("-I"))
    found: set[Path] = set()
    waiting = [source, *(Path(word) for word in words if word.endswith("cmake_pch.hxx"))]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += includes_of(path, folders)
    found |= {settings for path in found for folder in path.parents if (settings := folder / ".clang-tidy").exists()}
    return list(found)


@cache
def describe_tools() -> str:
    """The exact builds of the environment's packages stand for all headers from outside the project."""
    version = subprocess.check_output(["clang-tidy", "--version"], text=True)
    packages = sorted(path.name for path in ENVIRONMENT.glob("conda-meta/*.json"))
    scripts = [(ROOT / ".ci" / name).read_text() for name in ("tidy.py", "tidy_scope.cpp")]
    return "\n".join([*scripts, *re.findall(r"version \S+", version), *packages])


def portable(text: str) -> str:
    return text.replace(f"{BUILD}/", "BUILD/").replace(str(ROOT), "ROOT")


def record_of(source: Path, entry: Entry) -> Path:
    files = sorted((portable(str(path)), portable(path.read_text())) for path in inputs_of(source, entry["command"]))
    described = json.dumps([describe_tools(), portable(entry["command"]), files])
    return PASSED / hashlib.sha256(described.encode()).hexdigest()


def check(source: Path, entry: Entry, record: Path, plugin: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "compile_commands.json").write_text(json.dumps([entry]))
        command = ["clang-tidy", "--quiet", "--load", plugin, "-p", folder, entry["file"]]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(f"clang-tidy failed on {source}:\n{done.stdout}{done.stderr}", flush=True)
    elif record == record_of(source, entry):  # A file that was edited meanwhile has to be checked again.
        record.touch()
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--skip-unbuilt", action="store_true", help="skip the files that this build does not compile")
    given = parser.parse_args()

    entries, sources = compile_commands(), [path.resolve() for path in given.sources]
    if not given.skip_unbuilt and (missing := [str(path) for path in sources if path not in entries]):
        sys.exit(f"error: {BUILD} does not compile {', '.join(missing)}")
    records = {source: record_of(source, entries[source]) for source in sources if source in entries}
    if not records:
        sys.exit(f"error: {BUILD} compiles none of these files; run jobs/setup.sh all")

    PASSED.mkdir(parents=True, exist_ok=True)
    for record in filter(Path.exists, records.values()):
        record.touch()
    for record in PASSED.iterdir():
        if record.stat().st_mtime < time.time() - KEEP_UNUSED_SECONDS:
            record.unlink(missing_ok=True)

    changed = [source for source, record in records.items() if not record.exists()]
    jobs = int(os.environ.get("LOCKSTEP_JOBS") or min(len(os.sched_getaffinity(0)), 16))
    plugin = subprocess.check_output([ROOT / ".ci/tidy-plugin"], text=True).strip() if changed else ""
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda source: check(source, entries[source], records[source], plugin), changed))
    unchanged = len(records) - len(changed)
    print(f"clang-tidy: {len(changed)} files checked, {results.count(False)} failed, {unchanged} had already passed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
