"""Every header of the release is installed and gives what it gave. Of the newer ones, only the public are installed."""

import re
import shutil
from functools import cache

import pytest
from compat.declarations import read_record, source_for
from compat.header_compiler import HeaderCompiler
from support import ROOT

RELEASED = read_record()
PUBLIC = re.findall(r"^\s+(\S+\.h)\b", (ROOT / "cmake/PublicHeaders.cmake").read_text(), re.MULTILINE)


@pytest.fixture(scope="session")
def compiler(package):
    return HeaderCompiler(package)


def reachable(header, includes_of):
    """The header and all that it includes, directly or not. Other libraries' headers keep their angle brackets."""
    found, waiting = set(), [header]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += [] if name.startswith("<") else includes_of(name)
    return found


@cache
def includes_in(file):
    return re.findall(r'^#include "?(<[^>]+>|[^"]+)', file.read_text(), re.MULTILINE) if file.exists() else []


def provided_now(header, folder):
    return reachable(header, lambda name: includes_in(folder / name))


def provided_by_the_release(header):
    return reachable(header, lambda name: RELEASED[name].includes)


def lost_includes(header, folder):
    return provided_by_the_release(header) - provided_now(header, folder)


def uses_torch(headers):
    return any(name.startswith(("<ATen/", "<c10/", "<torch/")) for name in headers)


@pytest.mark.parametrize("header", RELEASED)
def test_a_released_header_compiles_alone_and_keeps_its_declarations(compiler, package, header):
    assert not lost_includes(header, package.headers)
    with_torch = uses_torch(provided_by_the_release(header))
    assert not compiler.complaints(header, source_for(header, RELEASED[header]), with_torch)


@pytest.mark.parametrize("header", [header for header in PUBLIC if header not in RELEASED])
def test_a_new_public_header_compiles_alone(compiler, package, header):
    with_torch = uses_torch(provided_now(header, package.headers))
    assert not compiler.complaints(header, f'#include "{header}"\n', with_torch)


def test_only_public_and_released_headers_and_their_includes_are_installed(package):
    assert len(RELEASED) == 282
    needed = {name for header in [*PUBLIC, *RELEASED] for name in provided_now(header, package.headers)}
    installed = {str(path.relative_to(package.headers)) for path in package.headers.rglob("*") if path.is_file()}
    assert installed == {name for name in needed if not name.startswith("<")}


def table_in_the_manual(heading):
    section = (ROOT / "docs/api.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [re.findall(r"`([^`]+)`", line.split("|")[1]) for line in section.splitlines() if line.startswith("| `")]


def test_the_manual_lists_exactly_the_public_headers():
    assert len(PUBLIC) > 10
    assert sorted(name for row in table_in_the_manual("Public headers") for name in row) == sorted(PUBLIC)


def exported_targets(package):
    """What each target links, by the target's name."""
    text = (package.prefix / "lib/cmake/Lockstep/LockstepTargets.cmake").read_text()
    found = re.findall(r'set_target_properties\((\S+) PROPERTIES[^)]*?INTERFACE_LINK_LIBRARIES "([^"]*)"', text)
    return {target: links.split(";") for target, links in found}


def test_released_targets_link_what_they_linked(package):
    targets = exported_targets(package)
    for line in (ROOT / "test/compat/release/targets.txt").read_text().splitlines():
        target, *links = line.split()
        assert target in targets
        assert set(links) <= reachable(target, lambda name: targets.get(name, []))


def test_the_manual_lists_exactly_the_targets(package):
    exported = set(exported_targets(package)) - {"Lockstep::gpu_kernels"}  # A GPU build links it through ops.
    assert {name for row in table_in_the_manual("CMake targets") for name in row} == exported


@pytest.mark.parametrize(
    ("header", "released_text", "changed_text", "complaint"),
    [
        ("lib/core/claim.h", None, None, "'lib/core/claim.h' file not found"),
        ("lib/core/claim.h", "using Claim = FolderLock;", "", "'Claim'"),
        ("data_hdf5/batch_plan.h", "Span share_of(", "Span renamed(", "'share_of'"),
        ("data_hdf5/batch_plan.h", "samples_in(int64_t step)", "samples_in(int step)", "samples_in"),
        ("data_hdf5/batch_plan.h", "struct BatchRules {", "struct BatchRules { int64_t first = 0;", "offsetof"),
    ],
    ids=["forwarding header", "alias", "function", "signature", "order of members"],
)
def test_the_checks_notice_a_loss(compiler, package, tmp_path, header, released_text, changed_text, complaint):
    damaged = shutil.copytree(package.headers, tmp_path / "headers")
    if released_text is None:
        (damaged / header).unlink()
    else:
        text = (damaged / header).read_text()
        assert released_text in text
        (damaged / header).write_text(text.replace(released_text, changed_text))
    name = f"{tmp_path.parent.name}-{tmp_path.name}"  # Workers number their folders alike, and share the compiler's.
    assert complaint in compiler.complaints(name, source_for(header, RELEASED[header]), False, damaged)


def test_the_checks_notice_a_lost_include(package, tmp_path):
    damaged = shutil.copytree(package.headers, tmp_path / "headers")
    file = damaged / "app/run.h"
    file.write_text(file.read_text().replace('#include "lib/train/family_entry.h"', ""))
    assert "lib/train/family_entry.h" in lost_includes("app/run.h", damaged)
