#include "lib/train/health/stragglers.h"

#include <ATen/ATen.h>

#include <algorithm>

namespace lockstep {

std::string Straggler::describe(const Topology& topology) const {
  return fmt::format("rank {} on {} takes {:.1f} times as long as the others, and all wait for it: {}", rank,
                     topology.placement(rank).host, slowdown,
                     lacks_data ? "it waits for data; check its storage, data.workers and data.stage_to"
                                : "it computes slowly; check what else runs there, its binding and its clock rate");
}

std::optional<Straggler> find_straggler(std::span<const TimeSpent> by_rank, bool on_gpus) {
  constexpr double kClearlySlower = 1.3;
  struct Cost {
    int rank;
    double data;
    double computing;
    double both() const { return data + computing; }
  };
  double fastest_step = INFINITY;
  for (const TimeSpent& spent : by_rank) fastest_step = std::min(fastest_step, spent.total - spent.data);
  // On a GPU all ranks' steps end together, so that of the rank with the least to spare stands for the computing.
  std::vector<Cost> costs;
  for (int rank = 0; const TimeSpent& spent : by_rank) {
    const auto samples = static_cast<double>(on_gpus ? 1 : spent.samples);
    if (spent.samples > 0)
      costs.push_back({rank, spent.data / samples, (on_gpus ? fastest_step : spent.computing()) / samples});
    ++rank;
  }
  if (costs.size() < 2) return std::nullopt;
  std::ranges::sort(costs, {}, &Cost::both);
  const Cost& slowest = costs.back();
  const Cost& typical = costs[(costs.size() - 1) / 2];
  if (slowest.both() < kClearlySlower * typical.both()) return std::nullopt;
  const bool lacks_data = slowest.data - typical.data > slowest.computing - typical.computing;
  // Of loaders that are all too slow, any one may be the last each time.
  const auto loading = [&](const Cost& cost) {
    return by_rank[cost.rank].loading / static_cast<double>(by_rank[cost.rank].samples);
  };
  if (lacks_data && loading(slowest) < kClearlySlower * loading(typical)) return std::nullopt;
  return Straggler{slowest.rank, slowest.both() / typical.both(), lacks_data};
}

std::vector<TimeSpent> gather_time_spent(const TimeSpent& mine, Communicator& comm) {
  std::vector<TimeSpent> by_rank(comm.size());
  TimeSpent sent = mine;
  comm.all_gather(at::from_blob(&sent, {sizeof sent}, at::kByte),
                  at::from_blob(by_rank.data(), {comm.size(), sizeof sent}, at::kByte), {"comparing the ranks' times"})
      .wait();
  return by_rank;
}

std::optional<std::string> StragglerWatch::update(const TimeSpent& mine, World& world) {
  constexpr double kShortestWindow = 1;
  constexpr int kWindowsInARow = 3;
  const std::vector<TimeSpent> by_rank = gather_time_spent(mine - at_window_start_, world.comm);
  if (by_rank.front().total < kShortestWindow) return std::nullopt;
  at_window_start_ = mine;
  const auto straggler = find_straggler(by_rank, world.devices.device().is_gpu());
  windows_ = straggler && straggler->rank == suspect_ ? windows_ + 1 : 1;
  suspect_ = straggler ? straggler->rank : -1;
  return straggler && windows_ == kWindowsInARow ? std::optional(straggler->describe(world.topology)) : std::nullopt;
}

}  // namespace lockstep
