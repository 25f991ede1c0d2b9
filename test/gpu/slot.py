"""Measures and tests as much as fits into a short slot on a GPU node, the most valuable first. test/gpu.sh calls it.

Without a GPU it rehearses every stage on the CPU, at small sizes.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from compare import Result, Runner
from workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[2]
MPIRUN = ("mpirun", "--oversubscribe", "--bind-to", "none")
RESNETS = ("gpu256", "gpu32")
OTHERS = tuple(name for name, workload in WORKLOADS.items() if workload.device == "cuda" and name not in RESNETS)
REHEARSED = ("train.device=cpu", "train.precision=fp32", "train.micro_batch=2", "bench.warmup_steps=2", "bench.steps=2")


class StageEnded(Exception):
    """Its arguments are the stage's status and the reason."""


def descendants_of(process: int) -> list[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = [process]
    for parent in found:
        found += [child for child, its_parent in parents.items() if its_parent == parent]
    return found


class Slot:
    """Runs the stages' commands, and keeps what later stages need."""

    def __init__(self, folder: Path, scratch: Path, rehearses: bool) -> None:
        self.folder, self.scratch, self.rehearses = folder, scratch, rehearses
        self.stage_deadline = 0.0
        self.ours: dict[str, Result] = {}

    def run(self, *command: str | Path, environment: dict[str, str] | None = None) -> None:
        with (self.folder / "log.txt").open("a") as log:
            print("$", *command, file=log, flush=True)
            variables = os.environ | {"PYTHONUNBUFFERED": "1"} | (environment or {})
            process = subprocess.Popen(
                command, env=variables, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            status = process.wait(max(0, self.stage_deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            # Ranks have process groups of their own, and one that hangs would keep the GPU's memory.
            for each in descendants_of(process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(each, signal.SIGKILL)
            process.wait()
            raise StageEnded("timed out", "it was still running when its time was up") from None
        if status != 0:
            raise StageEnded("failed", f"{Path(command[0]).name} ended with status {status}; see log.txt")

    def runner(self, name: str, *settings: str) -> Runner:
        workload, data = WORKLOADS[name], self.scratch / "data"
        if workload.packs and not data.exists():  # The forecasters share their scenes.
            few = ["data.generated.samples=8", "data.generated.roads=2"] if self.rehearses else []
            self.run("trainer", "pack", "generated", *workload.packs, *few, "-o", data)
        small = [*REHEARSED, *workload.small] if self.rehearses else []
        options = argparse.Namespace(
            ranks=1, hosts=False, precision=None, data=data, set=[*small, *settings], allocator="glibc"
        )
        return SlotRunner(workload, options, self.scratch, self)

    def measure_ours(self, name: str) -> Result:
        ours = self.ours[name] = self.runner(name).trainer()
        kept = ("samples_per_second", "device", "replayed_steps", "timed_graph_captures", "data_wait_share")
        return {key: ours[key] for key in (*kept, "peak_gpu_memory_bytes")}

    def measure_baseline(self, name: str, variant: str) -> Result:
        if name not in self.ours:  # The baseline takes its settings from our run.
            self.measure_ours(name)
        self.ours[name]["settings"]["rehearses_gpu"] = self.rehearses
        rate = self.runner(name).baseline(variant, self.ours[name])["samples_per_second"]
        return {"samples_per_second": rate, "ratio": self.ours[name]["samples_per_second"] / rate}

    def self_test(self, *program: str | Path, ranks: int) -> Result:
        has_nccl = not self.rehearses or program[-1] == "simulated_trainer"
        arguments: list[str | Path] = ["selftest", "-f", ROOT / "config/selftest.yaml", "-o", self.scratch]
        self.run(
            *MPIRUN, "-np", str(ranks), *program, *arguments, "train.transport=nccl" if has_nccl else "train.device=cpu"
        )
        return {}

    def two_ranks(self) -> Result:
        is_simulated = self.rehearses and shutil.which("simulated_trainer")
        return self.self_test(
            ROOT / "test/gpu/as-own-host", "simulated_trainer" if is_simulated else "trainer", ranks=2
        )

    def profile(self) -> Result:
        self.runner("gpu256", "bench.steps=2", f"bench.profile={self.folder / 'profile.txt'}").trainer()
        return {}

    def kernel_tests(self, sanitizer: str | None = None) -> Result:
        program = "simulated_kernel_tests" if self.rehearses else "gpu_kernel_tests"
        checker = ["compute-sanitizer", f"--tool={sanitizer}", "--kernel-name=kns=lockstep", "--error-exitcode=1"]
        checker.append("--report-api-errors=no")  # The libraries handle some errors themselves.
        command = [*checker, program] if sanitizer and not self.rehearses else [program]
        if missing := [name for name in (command[0], program) if not shutil.which(name)]:
            raise StageEnded("skipped", f"{missing[0]} is not on the PATH")
        # Without LibTorch's cache, each tensor is an allocation whose bounds the sanitizer knows.
        try:
            self.run(*command, environment={"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if sanitizer else {})
        except StageEnded:
            if "Device not supported" in (self.folder / "log.txt").read_text(errors="replace").rpartition("\n$ ")[2]:
                raise StageEnded("skipped", "compute-sanitizer does not support this node") from None
            raise
        return {}

    def tests(self) -> Result:
        chosen = (
            ["test/gpu/test_without_gpu.py"] if self.rehearses else ["test/gpu/test_training.py", "-k", "not simulated"]
        )
        self.run(
            sys.executable,
            "-m",
            "pytest",
            "-v",
            "--tb=short",
            *chosen,
            environment={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        )
        return {}


@dataclass
class SlotRunner(Runner):
    slot: Slot

    def run(self, command: list[str], environment: dict[str, str]) -> Result:
        output = self.scratch / "result.json"
        output.unlink(missing_ok=True)
        launched = time.time()
        self.slot.run(*command, output, environment=environment)
        return {"launched": launched, **json.loads(output.read_text())}


@dataclass
class Stage:
    """Both times are seconds of a slot of nine minutes, and are scaled with the slot."""

    name: str
    work: Callable[[], Result]
    limit: float
    reserved: float = 0  # The earlier stages must leave it this much.


def make_stages(slot: Slot) -> list[Stage]:
    def ours(name: str, limit: float) -> Stage:
        return Stage(f"{name}:lockstep", partial(slot.measure_ours, name), limit, reserved=20)

    def baseline(name: str, variant: str, limit: float) -> Stage:
        return Stage(f"{name}:{variant}", partial(slot.measure_baseline, name, variant), limit)

    def fastest_eager(name: str) -> str:
        return "rewritten" if "rewritten" in WORKLOADS[name].variants else "eager"

    return [
        *(ours(name, 75) for name in RESNETS),
        Stage("selftest", partial(slot.self_test, "trainer", ranks=1), 60, reserved=20),
        *(ours(name, 50) for name in OTHERS),
        *(baseline(name, "eager", 50) for name in RESNETS),
        baseline("gpu256", "compiled", 150),
        baseline("gpu32", "graphs", 150),
        *(baseline(name, fastest_eager(name), 50) for name in OTHERS),
        *(baseline(name, "compiled", 150) for name in reversed(OTHERS)),
        Stage("two-ranks", slot.two_ranks, 60, reserved=35),
        Stage("profile", slot.profile, 50, reserved=25),
        Stage("kernel-tests", slot.kernel_tests, 40, reserved=10),
        *(Stage(tool, partial(slot.kernel_tests, tool), 60) for tool in ("memcheck", "racecheck")),
        Stage("tests", slot.tests, float("inf"), reserved=10),
    ]


def run_stage(stage: Stage, slot: Slot, seconds: float) -> Result:
    if seconds < 2:
        return {"status": "skipped", "reason": "no time was left"}
    slot.stage_deadline = time.monotonic() + seconds
    try:
        return {"status": "ok", **stage.work()}
    except StageEnded as ended:
        status, reason = ended.args
        return {"status": status, "reason": reason}
    except Exception as error:  # Whatever went wrong, the later stages must still run.
        return {"status": "failed", "reason": repr(error)}


def record(folder: Path, result: dict[str, Any]) -> None:
    line = f"{result['stage']:24} {result['status']:11} {result['seconds']:5.0f} s"
    if "samples_per_second" in result:
        line += f" {result['samples_per_second']:10.1f} samples/s"
    if "ratio" in result:
        line += f"; Lockstep is {result['ratio']:.2f}x"
    if "reason" in result:
        line += f"  {result['reason']}"
    say(folder, line)
    with (folder / "results.jsonl").open("a") as results:
        print(json.dumps(result), file=results)


def say(folder: Path, line: str) -> None:
    print(line, flush=True)
    for name in ("summary.txt", "log.txt"):
        with (folder / name).open("a") as file:
            print(line, file=file)


def main() -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser("test/gpu.sh", description=__doc__, allow_abbrev=False)
    parser.add_argument("--minutes", type=float, required=True, help="the length of the slot")
    parser.add_argument("-o", type=Path, default=Path("gpu-results"), metavar="DIR", help="the folder for the results")
    parser.add_argument(
        "stages", nargs="*", help="run only these, such as profile, gpu256:compiled, gpu256 or lockstep"
    )
    options = parser.parse_intermixed_args()
    if not 0 < options.minutes <= 24 * 60:
        parser.error(f"--minutes is {options.minutes:g}, but must be above 0 and at most a day")
    if options.o.is_file():
        parser.error(f"{options.o} is a file, but with --minutes, -o names a folder")
    gpus = os.environ["LOCKSTEP_GPUS"]

    with tempfile.TemporaryDirectory() as scratch:
        slot = Slot(options.o.resolve(), Path(scratch), rehearses=not gpus)
        stages = make_stages(slot)
        names = {stage.name: {stage.name, *stage.name.split(":")} for stage in stages}
        if unknown := set(options.stages).difference(*names.values()):
            parser.error(f"there is no stage {min(unknown)}; the stages are {' '.join(names)}")
        stages = [stage for stage in stages if not options.stages or names[stage.name] & set(options.stages)]

        slot.folder.mkdir(parents=True, exist_ok=True)
        say(slot.folder, f"=== {time.strftime('%F %T UTC', time.gmtime())}, {options.minutes:g} minutes")
        say(slot.folder, gpus or "NO GPU: this is a rehearsal on the CPU with tiny models. These are no GPU figures.")
        scale, deadline = options.minutes / 9, started + 60 * options.minutes - 3  # Three seconds to clean up.
        has_failed = False
        for number, stage in enumerate(stages):
            before = time.monotonic()
            left = deadline - before - scale * sum(later.reserved for later in stages[number + 1 :])
            result = run_stage(stage, slot, min(scale * stage.limit, left))
            if result["status"] == "timed out" and left < scale * stage.limit:
                result = {"status": "unfinished", "reason": "the slot had no more time for it"}
            has_failed |= result["status"] in ("failed", "timed out")
            workload, _, program = stage.name.partition(":")
            label = {"workload": workload, "program": program} if program else {}
            seconds = round(time.monotonic() - before, 1)
            record(slot.folder, {"stage": stage.name, **label, "rehearsal": not gpus, "seconds": seconds, **result})
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
