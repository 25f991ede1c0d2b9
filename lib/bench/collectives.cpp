#include "lib/bench/collectives.h"

#include <ATen/ATen.h>

#include "lib/bench/all_ranks.h"
#include "lib/bench/system.h"
#include "lib/core/clock.h"
#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

struct Trial {
  std::function<Pending()> start;
  at::Tensor result;
  at::Tensor expected;
  double bus_factor = 1;
};

/// Builds the inputs from small integers, which add up exactly in any order.
Trial prepare(std::string_view kind, int64_t bytes, Communicator& comm, at::Device device) {
  const int ranks = comm.size();
  const int rank = comm.rank();
  const auto numbers = [&](int64_t count) {
    return at::arange(count, at::dtype(at::kInt).device(device)).remainder_(251).to(at::kFloat);
  };
  const double share = (ranks - 1.0) / ranks;
  if (kind == "all_gather") {
    const at::Tensor part = numbers(divide_up(bytes / 4, ranks));
    const at::Tensor expected = at::arange(ranks, part.options()).unsqueeze(1) + part;
    const at::Tensor all = at::zeros_like(expected);
    return {[&comm, all, mine = part + rank] { return comm.all_gather(mine, all, kBench); }, all, expected, share};
  }
  const at::Tensor base = numbers(bytes / 4);
  const at::Tensor values = base + rank;
  if (kind == "all_reduce")
    return {[&comm, values] { return comm.all_reduce(values, kBench); }, values,
            base * ranks + share * ranks * ranks / 2, 2 * share};
  if (kind == "broadcast") return {[&comm, values] { return comm.broadcast(values, kBench); }, values, base};
  const int previous = (rank + ranks - 1) % ranks;
  const at::Tensor passed = at::zeros_like(base);
  return {[=, &comm] { return comm.exchange({{(rank + 1) % ranks, values}}, {{previous, passed}}, kBench); }, passed,
          base + previous};
}

Json measure(const Trial& trial, int64_t most_rounds, World& world) {
  constexpr double kSecondsASize = 0.5;
  const auto time = [&](int64_t rounds) {
    world.devices.device().wait_until_idle();
    barrier(world.comm, kBench);
    const Stopwatch stopwatch;
    for (int64_t round = 0; round < rounds; ++round) trial.start().wait();
    world.devices.device().wait_until_idle();
    return AllRanks({{"seconds", stopwatch.seconds() / static_cast<double>(rounds)}}, world.comm).largest("seconds");
  };
  double seconds = time(1);
  const AllRanks wrong({{"wrong", trial.result.ne(trial.expected.round()).sum().item<int64_t>()}}, world.comm);
  trial.result.zero_();  // Otherwise repeated sums would overflow.
  // On a disturbed node, one call can be a hundred times faster than the next, so the number of calls grows in steps.
  int64_t rounds = 1;
  do {
    rounds = std::clamp<int64_t>(std::llround(kSecondsASize / seconds), 1, std::min(32 * rounds, most_rounds));
    seconds = time(rounds);
  } while (rounds < most_rounds && static_cast<double>(rounds) * seconds < kSecondsASize / 2);
  const double bandwidth = static_cast<double>(trial.result.nbytes()) / seconds;
  return {{"bytes", trial.result.nbytes()},
          {"seconds", seconds},
          {"algorithm_bytes_per_second", bandwidth},
          {"bus_bytes_per_second", bandwidth * trial.bus_factor},
          {"wrong_values", static_cast<int64_t>(wrong.total("wrong"))}};
}

}  // namespace

Json measure_collective(std::string_view kind, int64_t bytes, int64_t most_rounds, World& world) {
  return measure(prepare(kind, bytes, world.devices.comm(), world.devices.device().id()), most_rounds, world);
}

Json bench_collectives(const BenchSettings& settings, World& world, Log& log) {
  Communicator& comm = world.devices.comm();
  if (comm.size() == 1) bad_input("trainer bench collectives needs at least two ranks, as in mpirun -np 2");
  if (settings.min_bytes > settings.max_bytes)
    bad_input("bench.min_bytes is {}, which is above bench.max_bytes", settings.min_bytes);
  Json results = {{"wrong_values", 0}, {"system", describe_system(world)}};
  for (const char* kind : {"all_reduce", "all_gather", "broadcast", "sendrecv"}) {
    log.info("\n{} of float32 by {}, {} on {}", kind, comm.name(), format_count(comm.size(), "rank"),
             format_count(world.topology.hosts(), "host"));
    log.info("{:>12} {:>12} {:>13} {:>13} {:>7}", "size (B)", "time (us)", "algbw (GB/s)", "busbw (GB/s)", "wrong");
    for (int64_t bytes = settings.min_bytes; bytes <= settings.max_bytes; bytes *= 2) {
      const Json row = measure_collective(kind, bytes, settings.steps, world);
      const int64_t wrong = row["wrong_values"];
      log.info("{:12} {:12.1f} {:13.3f} {:13.3f} {:7}", row["bytes"].get<int64_t>(), 1e6 * row["seconds"].get<double>(),
               1e-9 * row["algorithm_bytes_per_second"].get<double>(), 1e-9 * row["bus_bytes_per_second"].get<double>(),
               wrong);
      results["wrong_values"] = results["wrong_values"].get<int64_t>() + wrong;
      results[kind].push_back(row);
    }
  }
  results["bus_bytes_per_second"] = results["all_reduce"].back()["bus_bytes_per_second"];
  return results;
}

}  // namespace lockstep
