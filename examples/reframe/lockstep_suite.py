"""Runs Lockstep's acceptance suite as a ReFrame test, and records each of its figures.

. jobs/env.sh
reframe -c examples/reframe/lockstep_suite.py -r [-S num_tasks=8] [-S baseline=accepted.json]
"""

import json
from pathlib import Path
from typing import Any

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import run_after, run_before, sanity_function, variable


@rfm.simple_test
class LockstepSuite(rfm.RunOnlyRegressionTest):
    # ruff: noqa: RUF012 (ReFrame requires lists, and copies them for each test.)
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    executable = "trainer"
    time_limit = "30m"
    keep_files = ["suite.json"]

    repeats = variable(int, value=5)
    baseline = variable(str, value="")
    tolerance = variable(float, value=0.1)

    @run_after("init")
    def choose_arguments(self) -> None:
        self.executable_opts = ["bench", "suite", "--output", "suite.json", "--repeats", str(self.repeats)]
        if self.baseline:
            self.executable_opts += [
                "--baseline",
                str(Path(self.baseline).resolve()),
                "--tolerance",
                str(self.tolerance),
            ]

    def result(self) -> Any:
        return json.loads((Path(self.stagedir) / "suite.json").read_text())

    @sanity_function
    def has_passed(self) -> Any:
        return sn.assert_true(self.result()["passed"], self.result()["verdict"])

    @run_before("performance")
    def list_figures(self) -> None:
        for name, figure in self.result()["figures"].items():
            self.perf_variables[name] = sn.make_performance_function(sn.defer(figure["job"]["median"]), figure["unit"])
