"""Compiles small source files against the package's headers, through ccache and a precompiled header."""

import hashlib
import json
import os
import shlex
import subprocess
from pathlib import Path

# None of Lockstep's headers is precompiled, so each one under test must bring in all of Lockstep that it needs.
THIRD_PARTY = """#include <cstddef>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <span>
#include <thread>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
"""
TORCH = THIRD_PARTY + "#include <ATen/core/Tensor.h>\n#include <torch/nn/module.h>\n"
# The last two warnings would come from the checks of declarations.py, and not from the headers.
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]
WARNINGS += ["-Wno-mismatched-tags", "-Wno-invalid-offsetof"]


def flags_of_the_package(package):
    """The compiler and the flags that CMake gives a program, without the folder of Lockstep's headers."""
    commands = json.loads((package.configure_compat() / "compile_commands.json").read_text())
    command = next(each["command"] for each in commands if each["file"].endswith("header_flags.cpp"))
    assert f"-isystem {package.headers} " in command
    words = shlex.split(command.replace(f"-isystem {package.headers} ", ""))
    return words[: words.index("-o")]


def write_to_a_lasting_place(text):
    """A precompiled header holds the absolute path of its source, and ccache keeps it longer than a test's folder."""
    path = Path(os.environ["LOCKSTEP_HOME"]) / "precompiled" / f"{hashlib.sha256(text.encode()).hexdigest()[:12]}.h"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_text(text)
        unfinished.replace(path)
    return path


class HeaderCompiler:
    def __init__(self, package):
        self.package = package
        self.command = ["ccache", *flags_of_the_package(package), *WARNINGS, "-Xclang", "-fno-pch-timestamp"]
        self.folder = package.shared_folder("header-checks", lambda folder: None)

    def run(self, folder, *arguments):
        environment = os.environ | self.package.ccache_settings | {"CCACHE_PCH_EXTSUM": "1"}
        command = [*self.command, "-MD", *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        return done.stderr if done.returncode == 0 else f"the compiler failed:\n{done.stderr}"

    def precompiled(self, with_torch):
        def fill(folder):
            source = write_to_a_lasting_place(TORCH if with_torch else THIRD_PARTY)
            assert not self.run(
                folder, "-fpch-instantiate-templates", "-x", "c++-header", "-c", source, "-o", "all.pch"
            )
            # ccache reads this file, instead of hashing the large one for every header.
            (folder / "all.pch.sum").write_text(hashlib.sha256((folder / "all.pch").read_bytes()).hexdigest())

        return self.package.shared_folder(f"precompiled-{'torch' if with_torch else 'plain'}", fill) / "all.pch"

    def complaints(self, name, source, with_torch, headers=None):
        """Returns the errors and warnings. The headers are found with -I, because -isystem would hide warnings."""
        file = self.folder / f"{name.replace('/', '-')}.cpp"
        file.write_text(source)
        precompiled = ["-Xclang", "-include-pch", "-Xclang", os.path.relpath(self.precompiled(with_torch), self.folder)]
        return self.run(self.folder, *precompiled, "-I", headers or self.package.headers, "-c", file.name)
