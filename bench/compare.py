"""Alternates `trainer bench` with PyTorch on the same work, and prints median ratios.

For training, "tuned" is the PyTorch variant, other than stock, with the highest median throughput. With
--precision bf16 on CPUs, each such variant runs both under autocast and, as NAME-fp32, in float32.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from workloads import WORKLOADS, Workload

HERE = Path(__file__).resolve().parent
TUNED = ("eager", "planar", "rewritten", "onednn", "compiled", "graphs")
IN_FP32 = "-fp32"

Result = dict[str, Any]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def allocator_environment(name: str) -> dict[str, str]:
    """Configures tcmalloc or glibc to keep freed tensors for the next step."""
    if name == "tcmalloc":
        return {"LD_PRELOAD": str(Path(sys.prefix) / "lib/libtcmalloc_minimal.so"), "TCMALLOC_RELEASE_RATE": "0"}
    return {"GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 40}"}


def with_compiler(environment: dict[str, str]) -> dict[str, str]:
    """conda's PyTorch keeps SLEEF in a library of its own, which torch.compile does not link. Its test of the vector
    instructions then fails, and it generates scalar code."""
    preloaded = [*environment.get("LD_PRELOAD", "").split(), *map(str, Path(sys.prefix).glob("lib/libsleef.so"))]
    return environment | {"CXX": shutil.which("g++") or "clang++", "LD_PRELOAD": " ".join(preloaded)}


def run_for_result(command: list[str], environment: dict[str, str], scratch: Path) -> Result:
    """Runs `command` with the path of a result file appended, and returns that file's contents."""
    output = scratch / "result.json"
    output.unlink(missing_ok=True)
    launched = time.time()
    done = subprocess.run(
        [*command, str(output)], env=os.environ | environment, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
    return {"launched": launched, **json.loads(output.read_text())}


def data_for(workload: Workload, given: Path | None, scratch: Path) -> Path | None:
    """Packs generated data if the workload reads that, and otherwise returns the user's data."""
    if not workload.packs:
        return given
    pack = ["trainer", "pack", "generated", *workload.packs, "-o", str(scratch / "data")]
    subprocess.run(pack, stdout=subprocess.DEVNULL, check=True)
    return scratch / "data"


def with_exported_model(workload: Workload, scratch: Path) -> Workload:
    """Exports the workload's network, if it names one, and returns the workload that trains that file."""
    if not workload.network:
        return workload
    file = scratch / f"{workload.network}.pt2"
    export = [sys.executable, "-m", "lockstep_export", workload.network, *workload.exports, "-o", str(file)]
    if subprocess.run(export, stdout=subprocess.DEVNULL, check=False).returncode != 0:
        sys.exit(f"cannot export {workload.network}")
    return replace(workload, settings=(*workload.settings, "model.arch=exported", f"model.file={file}"))


@dataclass
class Runner:
    workload: Workload
    options: argparse.Namespace
    scratch: Path

    def run(self, command: list[str], environment: dict[str, str]) -> Result:
        return run_for_result(command, environment, self.scratch)

    def trainer(self) -> Result:
        ranks = self.options.ranks if self.workload.kind == "train" else 1
        cores = max(1, len(os.sched_getaffinity(0)) // ranks)
        binding = [] if self.options.hosts else ["--bind-to", "core" if cores == 1 else "none"]
        precision = [f"train.precision={self.options.precision}"] if self.options.precision else []
        arguments = [*self.workload.arguments(self.options.data), *precision, *self.options.set]
        file = self.run(["mpirun", "-np", str(ranks), *binding, "trainer", "bench", *arguments, "--output"], {})
        launched = file.pop("launched")
        (section,) = file.values()
        return {"launched": launched, **section[f"details{ranks}"]}

    def baseline(self, name: str, ours: Result) -> Result:
        variant = name.removesuffix(IN_FP32)
        precision = {"train.precision": "fp32"} if name != variant else {}
        settings = self.scratch / "settings.json"
        steps = {"bench.steps": ours["steps"], "bench.warmup_steps": ours.get("warmup_steps", 0)}
        on_cpu = ours["settings"]["train.device"] == "cpu"
        settings.write_text(json.dumps(ours["settings"] | steps | precision))
        script = [str(HERE / f"baseline_{self.workload.kind}.py"), variant, str(settings)]
        if self.workload.kind == "data":
            return self.run([sys.executable, *script], {"OMP_NUM_THREADS": "1"})
        environment = {"OMP_NUM_THREADS": str(ours["threads"])}
        if variant != "stock" and on_cpu:
            environment |= with_compiler(allocator_environment(self.options.allocator))
        if self.options.hosts:
            environment |= {"MASTER_ADDR": socket.gethostname(), "MASTER_PORT": str(free_port())}
            assignments = [f"{name}={value}" for name, value in environment.items()]
            return self.run(
                ["mpirun", "-np", str(self.options.ranks), "env", *assignments, sys.executable, *script], {}
            )
        if self.options.ranks == 1:  # torchrun would only add the seconds that it takes to import PyTorch.
            environment |= {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1"}
            environment |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo"}
            return self.run([sys.executable, *script], environment)
        meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={self.options.ranks}"]
        return self.run([*torchrun, *meeting, *script], environment | {"GLOO_SOCKET_IFNAME": "lo"})


def summarise(runs: list[Result], ours: list[Result]) -> Result:
    """Ratios are taken within a round, where the machine's load is most similar for both sides."""
    ratios = [a["samples_per_second"] / b["samples_per_second"] for a, b in zip(ours, runs, strict=True)]
    summary = {
        "samples_per_second": median(run["samples_per_second"] for run in runs),
        "ratio": median(ratios),
        "least_ratio": min(ratios),
        "most_ratio": max(ratios),
    }
    if "first_step_start_unix" in runs[0]:
        # The GPU's peak memory if there is a GPU, and otherwise the host's.
        summary["peak_mib"] = median(run["peak_gpu_memory_bytes"] or run["peak_memory_bytes"] for run in runs) / 2**20
        summary["launch_seconds"] = median(run["first_step_start_unix"] - run["launched"] for run in runs)
    if "flop_per_second" in runs[0]:
        summary["flop_per_second"] = median(run["flop_per_second"] for run in runs)
    return summary


def baselines_of(workload: Workload, precision: str | None) -> list[str]:
    """On a CPU, autocast can be slower than float32, and a user would then do without it."""
    also_fp32 = precision == "bf16" and workload.device == "cpu"
    return [*workload.variants, *(name + IN_FP32 for name in workload.variants if also_fp32 and name in TUNED)]


def compare(runner: Runner) -> dict[str, Result]:
    options = runner.options
    variants = [
        name
        for name in options.only or baselines_of(runner.workload, options.precision)
        if name.removesuffix(IN_FP32) not in options.skip
    ]
    runs: dict[str, list[Result]] = {name: [] for name in ("lockstep", *variants)}
    for round_number in range(runner.options.rounds):
        runs["lockstep"].append(runner.trainer())
        # Reverse the order in every other round, so that no baseline always runs right after the trainer.
        for variant in variants[:: -1 if round_number % 2 else 1]:
            runs[variant].append(runner.baseline(variant, runs["lockstep"][-1]))
        rates = ", ".join(f"{name} {results[-1]['samples_per_second']:.2f}" for name, results in runs.items())
        print(f"  round {round_number + 1}: {rates}", flush=True)
    table = {name: summarise(results, runs["lockstep"]) for name, results in runs.items()}
    if len(tuned := [row for name, row in table.items() if name.removesuffix(IN_FP32) in TUNED]) > 1:
        table["tuned"] = max(tuned, key=lambda row: float(row["samples_per_second"]))
    return table


def print_table(table: dict[str, Result]) -> None:
    width = max(9, *map(len, table))
    print(f"  {'':{width}} {'samples/s':>10}  {'Lockstep is':<24} {'peak MiB':>8}  {'to first step':>13}")
    for name, row in table.items():
        ratio = (
            "" if name == "lockstep" else f"{row['ratio']:.2f}x ({row['least_ratio']:.2f} to {row['most_ratio']:.2f})"
        )
        costs = f"{row['peak_mib']:8.0f}  {row['launch_seconds']:11.1f} s" if "peak_mib" in row else ""
        print(f"  {name:{width}} {row['samples_per_second']:10.2f}  {ratio:<24} {costs}".rstrip())


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:18} {workload.summary}" for name, workload in WORKLOADS.items())
    variants = sorted({name for workload in WORKLOADS.values() for name in workload.variants})
    parser = argparse.ArgumentParser(
        "bench/compare",
        description=__doc__,
        epilog=f"workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("workload", choices=WORKLOADS, nargs="?", default="resnet50")
    parser.add_argument("--data", type=Path, help="a packed data set, for the workloads that read one")
    parser.add_argument("--network", help="in an exported-* workload, use this network of torchvision or timm instead")
    parser.add_argument("--ranks", type=int, help="number of ranks (default: 2 on CPUs, 1 on GPUs)")
    parser.add_argument(
        "--hosts",
        action="store_true",
        help="run both sides on mpirun's hosts; start on the first, with a shared TMPDIR",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting for the trainer and baselines"
    )
    parser.add_argument("--skip", action="append", default=[], choices=variants, help="leave out a baseline")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="BASELINE",
        help="run only this baseline, such as eager or eager-fp32",
    )
    parser.add_argument(
        "--precision",
        choices=("fp32", "bf16"),
        help="train.precision of the trainer and the baselines (default: fp32 on CPUs, bf16 on GPUs)",
    )
    parser.add_argument(
        "--allocator", choices=("glibc", "tcmalloc"), default="glibc", help="memory allocator of the tuned baselines"
    )
    parser.add_argument("--json", type=Path, help="also write the table to this JSON file")
    options = parser.parse_args()
    if (needed := WORKLOADS[options.workload].needs_data) and options.data is None:
        parser.error(f"{options.workload} needs --data: {needed}")
    if options.network and not WORKLOADS[options.workload].network:
        parser.error("--network needs one of the exported-* workloads")
    known = baselines_of(WORKLOADS[options.workload], options.precision)
    if unknown := [name for name in options.only if name not in known]:
        parser.error(f"--only is {unknown[0]}, but the baselines of this run are {', '.join(known)}")
    if options.ranks is None:
        options.ranks = 1 if WORKLOADS[options.workload].device == "cuda" else 2
    if options.rounds < 1 or options.ranks < 1:
        parser.error("--rounds and --ranks must be at least 1")
    if shutil.which("trainer") is None:
        parser.error("trainer is not built; run jobs/setup.sh")
    return options


def main() -> None:
    options = parse_options()
    workload = WORKLOADS[options.workload]
    if options.network:
        summary = f"{options.network} from {workload.summary.split(' from ')[1]}"
        workload = replace(workload, network=options.network, summary=summary)
    print(workload.summary, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        options.data = data_for(workload, options.data, Path(scratch))
        table = compare(Runner(with_exported_model(workload, Path(scratch)), options, Path(scratch)))
    print_table(table)
    if options.json:
        options.json.write_text(json.dumps(table, indent=2) + "\n")


if __name__ == "__main__":
    main()
