"""The package, unpacked outside the checkout, and CMake projects that are built against it."""

import os
import shutil
import subprocess
from pathlib import Path

from support import ROOT


def build_folder():
    return Path(shutil.which("trainer")).parent.parent


def in_shell(script, folder, **variables):
    """Runs a script with nothing of the checkout on the PATH."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("LOCKSTEP_")}
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=kept | variables | {"PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unpack_into(folder):
    subprocess.run(["cpack", "--config", build_folder() / "CPackConfig.cmake", "-B", folder / "made"], check=True)
    shutil.unpack_archive(next(folder.glob("made/lockstep-*.tar.gz")), folder, filter="tar")
    next(folder.glob("lockstep-*")).rename(folder / "prefix")


class Package:
    """All tests and workers of a run share one package, and one build folder for each project."""

    def __init__(self, shared_folder):
        self.shared_folder = shared_folder
        self.prefix = shared_folder("package", unpack_into) / "prefix"
        self.headers = self.prefix / "include/lockstep"
        self.ccache_settings = {
            # Paths below this folder become relative, and so are the same in every run of the tests.
            "CCACHE_BASEDIR": str(self.prefix.parent.parent),
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_DEPEND": "1",
            "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
            # A conda Clang finds its environment's headers without a flag, so ccache cannot tell environments apart.
            "CCACHE_NAMESPACE": os.environ["LOCKSTEP_ENV"],
        }

    def run_in_environment(self, script, folder):
        in_shell(f". {self.prefix}/share/lockstep/jobs/env.sh\n{script}", folder, **self.ccache_settings)

    def configure(self, source):
        """Copies a CMake project, configures the copy as the manual says, and returns the build folder."""

        def fill(folder):
            shutil.copytree(source, folder / "source")
            self.run_in_environment(
                f"CC=clang CXX=clang++ cmake -S source -B build -G Ninja -DCMAKE_PREFIX_PATH={self.prefix} "
                "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
                folder,
            )

        return self.shared_folder(f"project-{source.name}", fill) / "build"

    def configure_compat(self):
        return self.configure(ROOT / "test/compat")

    def build(self, build, target):
        # Two workers must not run Ninja in one folder at the same time.
        self.run_in_environment(f"flock building.lock cmake --build . --target {target}", build)
