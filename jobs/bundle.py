"""Writes the bundle from a conda environment; jobs/bundle.sh calls it.

bundle.py ENVIRONMENT ARCHIVE [PROGRAM ...].
"""

import io
import json
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
MOST_BYTES = 50 << 20
SITE_PACKAGES = re.compile(r"^(lib/python[\d.]+/)?site-packages/")

DEVELOPMENT = ("include/*", "lib/*.so*", "lib/cmake/*", "share/cmake/*")
# For each conda package, the files that the build and the launcher use. The libraries that they load are added later.
WANTED = {
    "openmpi": ("bin/mpirun", "bin/prte*", "etc/*.conf", "include/mpi*.h", "lib/libmpi.so*", "share/*/help-*"),
    "libpmix": ("etc/*.conf", "lib/pmix/*.so", "share/*/help-*"),
    "hdf5": ("include/*.h", "lib/libhdf5.so*", "lib/libhdf5_hl.so*"),
    "libboost-devel": (
        "lib/cmake/Boost*",
        *(f"lib/cmake/boost_{n}-*" for n in ("headers", "program_options", "container", "context")),
    ),
    "libboost": tuple(f"lib/libboost_{n}.so*" for n in ("program_options", "container", "context")),
    "libjpeg-turbo": ("include/j*.h", "lib/libjpeg.so*"),
    "libtiff": ("include/tiff*.h", "lib/libtiff.so*"),
    "libstdcxx": ("lib/libstdc++.so*",),
    **dict.fromkeys(
        ("fmt", "nlohmann_json", "yaml-cpp", "libpng", "zlib", "xxhash", "libutf8proc", "libhwy", "pugixml", "doctest"),
        DEVELOPMENT,
    ),
}
BOOST_HEADERS = ("program_options", "algorithm/hex", "context/fiber", "context/pooled_fixedsize_stack")
FOR_THE_TESTS = ("pytest", "pluggy", "iniconfig", "packaging", "pygments", "pyyaml", "safetensors")


def output_of(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        records = (json.loads(path.read_text()) for path in folder.glob("conda-meta/*.json"))
        self.packages: dict[str, Any] = {record["name"]: record for record in records}

    def files_of(self, package: str, patterns: Iterable[str]) -> list[Path]:
        names = self.packages[package]["files"]
        return [self.folder / name for name in names if any(fnmatch(name, pattern) for pattern in patterns)]

    def boost_headers(self) -> Iterator[Path]:
        """Yields the Boost folders that we include (all of Boost is 180 MB). Compilers differ only within them."""
        boost = self.folder / "include/boost"
        compiler = (self.folder / "bin/clang++", "-std=c++20", "-M", "-xc++", f"-I{boost.parent}", "-")
        included = output_of(*compiler, given="".join(f"#include <boost/{name}.hpp>\n" for name in BOOST_HEADERS))
        for name in set(re.findall(r"/include/boost/([^/\s]+)", included)):
            yield from (boost / name).rglob("*.*") if (boost / name).is_dir() else [boost / name]

    def with_libraries(self, files: Iterable[Path]) -> set[Path]:
        """Adds what each link points to, and the environment's libraries that each program or library loads."""
        found: set[Path] = set()
        waiting = list(files)
        while waiting:
            if (path := waiting.pop()) in found:
                continue
            found.add(path)
            if path.is_symlink():
                waiting.append((path.parent / path.readlink().parent).resolve() / path.readlink().name)
            elif path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
                loaded = (self.folder / "lib" / name for name in re.findall(r"(\S+) =>", output_of("ldd", path)))
                waiting += filter(Path.exists, loaded)
        return found

    def licences(self, files: set[Path]) -> str:
        used = [p for p in self.packages.values() if any(self.folder / name in files for name in p["files"])]
        lines = sorted(f"{p['name']} {p['version']}: {p.get('license', 'not recorded')}\n" for p in used)
        return "From conda-forge, under these licences:\n" + "".join(lines)


def source_files() -> list[Path]:
    names = output_of("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [ROOT / name for name in names.split("\0") if (ROOT / name).is_file()]


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def add_text(archive: tarfile.TarFile, name: str, text: str) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = len(text.encode())
    archive.addfile(entry, io.BytesIO(text.encode()))


def write_bundle(environment: Environment, programs: list[Path], path: Path) -> None:
    files = [file for package, patterns in WANTED.items() for file in environment.files_of(package, patterns)]
    files += [file for name in FOR_THE_TESTS for file in environment.files_of(name, ["*site-packages/*"])]
    if programs:
        files += environment.files_of("llvm-openmp", ["lib/libomp.so"])
    # These get a folder of their own, so that they do not hide the node's; see bundle_libraries.sh.
    of_rdma = set(environment.files_of("rdma-core", ["lib/*"]))
    chosen = environment.with_libraries(
        [*(file for file in files if file.suffix != ".pyc"), *environment.boost_headers()]
    )
    sources = source_files()
    with tarfile.open(path, "w:xz", preset=1) as archive:
        for file in sources:
            archive.add(file, f"lockstep/{file.relative_to(ROOT)}", filter=without_owner)
        for file in sorted(chosen):
            name = SITE_PACKAGES.sub("python/", str(file.relative_to(environment.folder)))
            name = f"rdma/{file.name}" if file in of_rdma else name
            archive.add(file, f"lockstep/bundled/{name}", recursive=False, filter=without_owner)
        for program in programs:
            archive.add(program, f"lockstep/bundled/bin/{program.name}", filter=without_owner)
        add_text(archive, "lockstep/bundled/LICENCES", environment.licences(chosen))
        commit = output_of("git", "-C", ROOT, "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*")
        add_text(archive, "lockstep/bundled/commit", commit)


def main(environment: str, archive: str, *programs: str) -> None:
    path = Path(archive)
    if not (ROOT / ".git").exists():
        sys.exit(f"error: {ROOT} is not a git checkout, so it is not known which files belong in the bundle")
    unfinished = path.with_name(f"{path.name}.part")
    try:
        write_bundle(Environment(Path(environment)), [Path(program) for program in programs], unfinished)
        if (size := unfinished.stat().st_size) > MOST_BYTES:
            sys.exit(f"error: the bundle would be {size / 2**20:.1f} MiB, over the limit of 50; see `git status`")
        unfinished.rename(path)
    except OSError as error:
        sys.exit(f"error: {error}")
    finally:
        unfinished.unlink(missing_ok=True)
    arguments = " --minutes 9 -o results" if programs else ""
    print(f"{path}: {size / 2**20:.1f} MiB. On the node: tar -xf {path.name} && lockstep/test/gpu.sh{arguments}")


if __name__ == "__main__":
    main(*sys.argv[1:])
