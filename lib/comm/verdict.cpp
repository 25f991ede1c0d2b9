#include "lib/comm/verdict.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "lib/core/text.h"

namespace lockstep {
namespace {

constexpr size_t kMostNamed = 4;

std::string list_of(std::vector<std::string> findings) {
  if (findings.size() > kMostNamed) {
    const auto more = static_cast<int64_t>(findings.size() - kMostNamed);
    findings.resize(kMostNamed);
    findings.push_back("and likewise " + format_count(more, "more rank"));
  }
  return fmt::format("{}", fmt::join(findings, "; "));
}

}  // namespace

std::vector<int> deputies(int ranks) {
  std::vector<int> chosen;
  for (int rank = 1; rank < ranks - 1; rank *= 2) chosen.push_back(rank);
  if (ranks > 1) chosen.push_back(ranks - 1);
  return chosen;
}

std::vector<int> heartbeat_peers(int rank, int ranks, bool root_is_lost) {
  std::vector<int> peers(rank == 0 ? ranks : 1);
  std::iota(peers.begin(), peers.end(), 0);
  if (root_is_lost) std::ranges::copy(deputies(ranks), std::back_inserter(peers));
  std::erase(peers, rank);
  return peers;
}

std::optional<std::string> find_hang(std::span<const RankReport> ranks, const Deadlines& deadlines) {
  const double slow_limit = std::max(deadlines.timeout_seconds, deadlines.slow_timeout_seconds);
  const auto is_heard = [](const RankReport& rank) { return rank.last && rank.silent_seconds < kShortestSilence; };
  const auto is_overdue = [&](const RankReport& rank) {
    return is_heard(rank) && rank.last.value().is_overdue(deadlines);
  };
  const auto waiter = std::ranges::find_if(ranks, is_overdue);

  std::vector<std::string> silent;
  std::vector<std::string> stalled;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const auto& [host, last, silent_seconds] = ranks[i];
    if (silent_seconds > std::max(deadlines.timeout_seconds, kShortestSilence)) {
      silent.push_back(fmt::format("rank {} on {} has been silent for {}{}", i, host, format_duration(silent_seconds),
                                   last ? fmt::format(", and was last {}", last->activity.data()) : ""));
    } else if (last && last->awaited[0] == 0 &&
               last->idle_seconds >
                   (last->may_be_slow || waiter == ranks.end() ? slow_limit : deadlines.timeout_seconds)) {
      stalled.push_back(fmt::format("rank {} on {} is stalled: it has been {} for {} without progress", i, host,
                                    last->activity.data(), format_duration(last->idle_seconds)));
    }
  }
  if (waiter == ranks.end()) {
    if (stalled.empty()) return std::nullopt;
    return fmt::format("{}, which is beyond train.slow_timeout_seconds={}", list_of(stalled), slow_limit);
  }

  const std::string overrun = fmt::format("{} has not ended within train.timeout_seconds={}",
                                          waiter->last.value().awaited.data(), deadlines.timeout_seconds);
  if (!silent.empty())
    return fmt::format("{}: {}. The process is stopped, or its host or network link is down", overrun, list_of(silent));
  if (!stalled.empty()) return fmt::format("{}: {}", overrun, list_of(stalled));
  if (!std::ranges::all_of(ranks, is_overdue)) return std::nullopt;

  const auto elsewhere = std::ranges::find_if(
      ranks, [&](const RankReport& rank) { return rank.last.value().awaited != waiter->last.value().awaited; });
  return fmt::format(
      "{}, though all ranks answer and wait{}. The network or a GPU is stalled or very slow; trainer doctor measures "
      "both. With GPUs, NCCL_DEBUG=INFO shows how the ranks connect, and train.graph=false turns CUDA graphs off",
      overrun,
      elsewhere == ranks.end() ? ""
                               : fmt::format(" (rank {} on {} in {})", elsewhere - ranks.begin(), elsewhere->host,
                                             elsewhere->last.value().awaited.data()));
}

}  // namespace lockstep
