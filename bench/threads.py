"""Measures how well one rank uses several threads, on a workload of bench/compare.

First, one rank of --threads threads alternates with as many ranks of one thread, at the same global batch. Then a probe
measures the CPU time of each thread in each parallel region, with --threads and with --predict threads. The prediction
takes the busiest thread of each region, the serial time between the regions, and a fixed time for starting each region.
It assumes that memory bandwidth grows with the threads, and it leaves out data loading.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from compare import Result, data_for, run_for_result
from workloads import WORKLOADS

PROBE = Path(os.environ["LOCKSTEP_BUILD_DIR"]) / "lib/liblockstep_thread_probe.so"
SECONDS_TO_START_A_REGION = 5e-6


@dataclass
class Region:
    """Times are CPU seconds for each step."""

    serial_before: float
    busiest: float
    total: float
    code: tuple[str, int]


@dataclass
class Launcher:
    arguments: list[str]
    scratch: Path

    def bench(self, ranks: int, threads: int, *settings: str, environment: dict[str, str] | None = None) -> Result:
        launch = ["mpirun", "-np", str(ranks), "--bind-to", "core" if threads == 1 else "none"]
        command = [*launch, "trainer", "bench", *self.arguments, f"train.threads={threads}", *settings, "--output"]
        file = run_for_result(command, environment or {}, self.scratch)
        del file["launched"]
        (section,) = file.values()
        return dict(section[f"details{ranks}"])

    def probe(self, threads: int, *settings: str) -> tuple[list[Region], int]:
        """Returns the regions of the timed steps, and the number of those steps."""
        record = self.scratch / "regions.txt"
        environment = {"OMP_TOOL_LIBRARIES": str(PROBE), "LOCKSTEP_THREAD_PROBE": str(record)}
        if threads > len(os.sched_getaffinity(0)):
            environment["OMP_WAIT_POLICY"] = "passive"
        result = self.bench(1, threads, *settings, environment=environment)
        if not record.exists():
            raise SystemExit("the probe did not start; it needs LLVM's OpenMP runtime")
        regions = []
        for line in record.read_text().splitlines():
            time, *seconds, address, file = line.split(maxsplit=5)
            if result["timing_start_unix"] <= float(time) <= result["timing_end_unix"]:
                serial, busiest, total = (float(each) / result["steps"] for each in seconds)
                regions.append(Region(serial, busiest, total, (file, int(address))))
        if not regions:
            raise SystemExit("the steps have no parallel region, because the model is too small")
        return regions, result["steps"]


def name_of(code: tuple[str, int]) -> str:
    file = code[0] if os.sep in code[0] else f"{os.environ['LOCKSTEP_BUILD_DIR']}/bin/{code[0]}"
    name = subprocess.check_output(["addr2line", "-Cfe", file, hex(code[1])], text=True).splitlines()[0]
    return name.replace("(anonymous namespace)::", "").replace("lockstep::", "")


def print_longest_regions(regions: list[Region], count: int) -> None:
    serial, busiest, total = (Counter[tuple[str, int]]() for _ in range(3))
    for region in regions:
        serial[region.code] += round(1e9 * region.serial_before)
        busiest[region.code] += round(1e9 * region.busiest)
        total[region.code] += round(1e9 * region.total)
    print("  serial ms before, ms of the busiest thread, busy threads, and the region's code:")
    for code, _ in (serial + busiest).most_common(count):
        busy_threads = total[code] / max(busiest[code], 1)
        print(f"  {serial[code] / 1e6:8.2f} {busiest[code] / 1e6:8.2f} {busy_threads:5.1f}  {name_of(code)[:300]}")


def measure(launcher: Launcher, options: argparse.Namespace) -> Result:
    ratios = []
    batch: list[str] = []
    for round_number in range(options.rounds):
        of_ranks = launcher.bench(options.threads, 1)
        batch = [f"train.micro_batch={options.threads * of_ranks['settings']['train.micro_batch']}"]
        rates = launcher.bench(1, options.threads, *batch)["samples_per_second"], of_ranks["samples_per_second"]
        ratios.append(rates[0] / rates[1])
        print(f"  round {round_number + 1}: threads {rates[0]:.2f}, ranks {rates[1]:.2f} samples/s", flush=True)
    figures: Result = {}
    if ratios:
        figures |= {"ratio": median(ratios), "least_ratio": min(ratios), "most_ratio": max(ratios)}
        print(f"  one rank of {options.threads} threads reaches {median(ratios):.0%} of {options.threads} ranks")

    regions, _ = launcher.probe(options.threads, *batch)
    serial = sum(region.serial_before for region in regions)
    work = serial + sum(region.total for region in regions)
    print(f"  the serial fraction is {serial / work:.1%}")
    regions, steps = launcher.probe(options.predict, *batch)
    longest_path = sum(region.serial_before + region.busiest + SECONDS_TO_START_A_REGION / steps for region in regions)
    figures |= {
        "serial_fraction": serial / work,
        "amdahl_speed_up": work / (serial + (work - serial) / options.predict),
        "predicted_speed_up": work / longest_path,
    }
    print(
        f"  prediction for {options.predict} threads: {figures['predicted_speed_up']:.1f} times the speed of one; "
        f"the serial fraction alone would allow {figures['amdahl_speed_up']:.1f}"
    )
    if options.regions:
        print_longest_regions(regions, options.regions)
    return figures


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/threads", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    names = [name for name, workload in WORKLOADS.items() if (workload.kind, workload.device) == ("train", "cpu")]
    parser.add_argument("workload", choices=names, nargs="?", default="resnet50")
    parser.add_argument("--data", type=Path, help="a packed data set, for the workloads that read one")
    parser.add_argument("--threads", type=int, default=2, help="number of threads to measure (default: 2)")
    parser.add_argument("--predict", type=int, default=64, help="number of threads to predict (default: 64)")
    parser.add_argument("--rounds", type=int, default=5, help="with 0, only probe one micro-batch (default: 5)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a setting")
    parser.add_argument(
        "--regions", type=int, default=0, help="list this many regions that take longest in the prediction"
    )
    parser.add_argument("--json", type=Path, help="also write the figures to this JSON file")
    options = parser.parse_args()
    if (needed := WORKLOADS[options.workload].needs_data) and options.data is None:
        parser.error(f"{options.workload} needs --data: {needed}")
    if min(options.threads, options.predict) < 2:
        parser.error("--threads and --predict must be at least 2")
    if not PROBE.exists():
        parser.error("the probe is not built; run jobs/setup.sh all")
    return options


def main() -> None:
    options = parse_options()
    workload = WORKLOADS[options.workload]
    print(workload.summary, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [*workload.arguments(data_for(workload, options.data, Path(scratch))), *options.set]
        figures = measure(Launcher(arguments, Path(scratch)), options)
    if options.json:
        options.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
