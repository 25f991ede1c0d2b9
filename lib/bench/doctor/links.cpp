#include <ATen/ATen.h>

#include <thread>

#include "lib/bench/all_ranks.h"
#include "lib/bench/doctor/network.h"
#include "lib/bench/doctor/probes.h"
#include "lib/core/clock.h"

namespace lockstep::doctor {
namespace {

constexpr int kMostRounds = 7;  // Covers all pairs of 8 ranks; with more, still tells a bad host from a bad link.

/// Returns the partner of `rank` in a round-robin tournament, or a negative number if it sits this round out.
int partner_in(const std::vector<int>& group, int rank, int round) {
  const auto place = static_cast<int>(std::ranges::find(group, rank) - group.begin());
  const auto size = static_cast<int>(group.size());
  const int circle = size - 1 + size % 2;
  if (place == size || round >= circle) return -1;
  int other = place == circle ? round : (2 * round - place + circle) % circle;
  if (other == place) other = circle;
  return other < size ? group[other] : -1;
}

struct Group {
  std::vector<int> ranks;
  bool crosses_hosts = false;
  int rounds = kMostRounds;
};

/// The ranks of a host, and then groups of one rank from each host. A rank uses the network adapter that is nearest to
/// it, so several ranks of a host, spread over it, take turns.
std::vector<Group> plan_groups(const Topology& topology, int rank) {
  constexpr size_t kMostAdapters = 8;
  constexpr int kRoundsForOtherAdapters = 3;
  std::vector<Group> groups{{topology.ranks_beside(rank)}};
  const std::vector<int> firsts = topology.first_ranks();
  size_t turns = 1;
  for (const int first : firsts) turns = std::clamp(topology.ranks_beside(first).size(), turns, kMostAdapters);
  for (size_t turn = 0; turn < turns; ++turn) {
    Group& group =
        groups.emplace_back(Group{{}, /*crosses_hosts=*/true, turn == 0 ? kMostRounds : kRoundsForOtherAdapters});
    for (const int first : firsts) {
      const std::vector<int>& on_host = topology.ranks_beside(first);
      group.ranks.push_back(on_host[turn * on_host.size() / turns]);
    }
  }
  return groups;
}

/// Measures the link to `partner`. Collective. Returns null on a rank without a partner.
Json measure_round(int partner, bool crosses_hosts, World& world) {
  constexpr int64_t kMostBytes = 32 << 20;
  constexpr double kLongEnough = 0.1;
  const Device& device = world.devices.device();
  const auto best_seconds = [&](int64_t bytes, int tries) {
    const at::Tensor sent = at::ones({bytes}, at::dtype(at::kByte).device(device.id()));
    const at::Tensor received = at::zeros_like(sent);
    double best = INFINITY;
    barrier(world.comm, kBench);
    for (int i = 0; i < tries; ++i) {
      const Stopwatch stopwatch;
      const auto with_partner = [&](const at::Tensor& values) {
        return std::vector<Transfer>(partner < 0 ? 0 : 1, {partner, values});
      };
      world.devices.comm().exchange(with_partner(sent), with_partner(received), kBench).wait();
      // Spin here, because a fast link takes less time than one sleep of wait_until_idle().
      const Event arrived = device.is_gpu() ? Event(device.compute_stream()) : Event();
      while (!arrived.has_passed()) std::this_thread::yield();
      best = std::min(best, stopwatch.seconds());
    }
    return best;
  };
  const double latency = best_seconds(8, 20);
  std::map<std::string, int64_t> before = tcp_bytes_received();
  int64_t bytes = 128 << 10;
  double seconds = 0;
  do {
    seconds = best_seconds(bytes *= 4, 3);
  } while (!on_any_rank(world.comm, seconds > kLongEnough || bytes >= kMostBytes, kBench));
  if (partner < 0) return {};

  Json link = {{"ranks", {world.comm.rank(), partner}},
               {"crosses_hosts", crosses_hosts},
               {"bytes_per_second", static_cast<double>(bytes) / seconds},
               {"latency_seconds", latency},
               {"transport", crosses_hosts ? (has_rdma_device_open() ? "RDMA" : "a network without sockets")
                                           : (device.is_gpu() ? "direct copies or shared memory" : "shared memory")},
               {"rated_bytes_per_second", 0}};
  int64_t most = bytes / 4;
  for (const auto& [interface, received] : tcp_bytes_received()) {
    if (received - before[interface] < most) continue;
    most = received - before[interface];
    link.update(
        {{"transport", "TCP sockets on " + interface}, {"rated_bytes_per_second", rated_bytes_per_second(interface)}});
  }
  return link;
}

}  // namespace

Json probe_links(World& world) {
  const int rank = world.comm.rank();
  Json links = Json::array();
  for (const auto& [ranks, crosses_hosts, rounds] : plan_groups(world.topology, rank)) {
    for (int round = 0; round < rounds; ++round) {
      const int partner = partner_in(ranks, rank, round);
      if (!on_any_rank(world.comm, partner >= 0, kBench)) continue;
      const std::vector<Json> by_rank = gather_json(world.comm, measure_round(partner, crosses_hosts, world), kBench);
      for (Json link : by_rank) {
        if (link.is_null() || link["ranks"][0] > link["ranks"][1]) continue;
        link["bytes_per_second"] =
            std::min(link["bytes_per_second"], by_rank[link["ranks"][1].get<int>()]["bytes_per_second"]);
        links.push_back(link);
      }
    }
  }
  return links;
}

}  // namespace lockstep::doctor
