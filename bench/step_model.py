"""Models a training step on N ranks, from one rank's measured step and a network's latency and bandwidth.

    python bench/step_model.py RESULTS.json --gbit 100 --latency-us 5 --ranks 8 64 1024

RESULTS.json is from `trainer bench train --output` on one rank. Without --gbit, the network is that of a
`trainer bench collectives` in the same file. Every figure is a model, not a measurement: weak scaling, a link for each
rank, no contention, and ranks that are equally fast except for --jitter.
"""

import argparse
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Network:
    latency: float  # Seconds per message.
    bandwidth: float  # Bytes per second in each direction.

    def all_reduce(self, size: int, ranks: int) -> tuple[float, float]:
        """Returns the seconds of latency and of transfer for an all-reduce by recursive halving and doubling."""
        return 2 * math.ceil(math.log2(ranks)) * self.latency, 2 * (ranks - 1) / ranks * size / self.bandwidth


def model_step(alone: dict[str, Any], network: Network, ranks: int, jitter: float = 0) -> dict[str, float]:
    """Returns the seconds of each part of a step. A bucket is sent once it is ready and the previous one is done."""
    parts = alone["step_parts_seconds"]
    computing: float = parts["compute"] + parts["communication"]

    def exposed(latency_counts: bool) -> float:
        free = 0.0
        for bucket in alone["buckets"]:
            latency, transfer = network.all_reduce(bucket["bytes"], ranks)
            free = max(free, bucket["ready_seconds"]) + transfer + latency * latency_counts
        return max(0.0, free - computing)

    return {
        "one rank's step": parts["data"] + computing + parts["optimiser"],
        "bandwidth": exposed(False),
        "latency": exposed(True) - exposed(False),
        # All ranks wait for the slowest. The largest of N normal draws is about this many standard deviations.
        "stragglers": jitter * computing * math.sqrt(2 * math.log(ranks)),
    }


def measured_network(results: dict[str, Any]) -> Network:
    sweeps = [value for key, value in results.get("collectives", {}).items() if key.startswith("details")]
    if not sweeps:
        sys.exit("error: give --gbit, or add a `trainer bench collectives` to the file")
    return Network(sweeps[-1]["sendrecv"][0]["seconds"], sweeps[-1]["bus_bytes_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--gbit", type=float, help="bandwidth of a rank's link in each direction, in Gbit/s")
    parser.add_argument("--latency-us", type=float, default=30)
    parser.add_argument(
        "--jitter", type=float, default=0, help="standard deviation of a rank's compute time, as a fraction of it"
    )
    parser.add_argument("--speed-up", type=float, default=1, help="model ranks that compute faster by this factor")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 8, 64, 1024])
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    network = Network(options.latency_us / 1e6, options.gbit * 1e9 / 8) if options.gbit else measured_network(results)
    models = {name: entry["details1"] for name, entry in results.items() if "buckets" in entry.get("details1", {})}
    if not models:
        sys.exit(f"error: {options.results} has no `trainer bench train` on one rank")
    for name, alone in models.items():
        alone["step_parts_seconds"] = {key: t / options.speed_up for key, t in alone["step_parts_seconds"].items()}
        for bucket in alone["buckets"]:
            bucket["ready_seconds"] /= options.speed_up
        print(f"{name}, modelled at {network.bandwidth * 8e-9:.3g} Gbit/s and {network.latency * 1e6:.3g} us")
        for ranks in options.ranks:
            parts = model_step(alone, network, ranks, options.jitter)
            step = sum(parts.values())
            rate = ranks * alone["samples"] / alone["steps"] / step
            shares = ", ".join(f"{part} {seconds / step:.1%}" for part, seconds in parts.items())
            print(f"{ranks:6} ranks: {rate:12.2f} samples/s; {shares}")


if __name__ == "__main__":
    main()
