#pragma once

#include <map>
#include <string>
#include <vector>

namespace lockstep {

/// Where one rank runs.
struct Placement {
  std::string host;
  std::vector<int> cpus;   ///< The CPUs in the rank's affinity mask.
  std::vector<int> cores;  ///< For each of `cpus`, the lowest CPU number on the same physical core.
  int host_cpus = 0;       ///< The number of CPUs that are online on the host.
  double quota_cpus = 0;   ///< The CPU quota of the rank's cgroup; 0 if there is none.

  static Placement of_this_process();
  std::string serialize() const;
  static Placement parse(const std::string& text);
};

/// Where all ranks run.
class Topology {
 public:
  explicit Topology(std::vector<Placement> by_rank);

  const Placement& placement(int rank) const { return ranks_.at(rank); }
  int hosts() const;
  /// Returns the index of `rank` among the ranks on its host.
  int local_rank(int rank) const;
  /// The ranks on the same host as `rank`, in order.
  const std::vector<int>& ranks_beside(int rank) const { return by_host_.at(placement(rank).host); }
  /// The lowest rank of each host, in order.
  std::vector<int> first_ranks() const;

  /// Returns how many threads the rank can keep busy, at least 1. A physical core that is in the affinity masks of
  /// several ranks is divided equally among them.
  int cores_for(int rank) const;

  /// Returns a log line for each of the first eight ranks, with its GPU from `cards` unless that is empty.
  std::vector<std::string> describe(const std::vector<std::string>& cards = {}) const;
  /// Returns warnings about CPU bindings that leave cores idle or oversubscribe them.
  std::vector<std::string> warnings() const;

 private:
  double core_share(int rank) const;

  std::vector<Placement> ranks_;
  std::map<std::string, std::vector<int>> by_host_;
};

/// Formats sorted CPU numbers as "0-3,8".
std::string format_cpus(const std::vector<int>& cpus);

}  // namespace lockstep
