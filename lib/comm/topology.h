#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// Where one rank runs.
struct Placement {
  std::string host;
  std::vector<int> cpus;   ///< Its affinity mask.
  std::vector<int> cores;  ///< For each of those, the lowest CPU number of its physical core.
  int host_cpus = 0;       ///< Online on the host.
  double quota_cpus = 0;   ///< The limit of its control group; 0 for none.

  static Placement of_this_process();
  std::string serialize() const;
  static Placement parse(const std::string& text);
};

/// Where all ranks run.
class Topology {
 public:
  explicit Topology(std::vector<Placement> by_rank) : ranks_(std::move(by_rank)) {}

  const Placement& placement(int rank) const { return ranks_.at(rank); }
  int hosts() const;
  /// Among the ranks of its host.
  int local_rank(int rank) const;

  /// How many threads the rank can keep busy: its physical cores, each divided among the ranks whose masks hold
  /// it. At least 1.
  int cores_for(int rank) const;

  /// A line for each of the first ranks, with its entry of `cards` if there are any.
  std::vector<std::string> describe(const std::vector<std::string>& cards = {}) const;
  /// Bindings that waste or overload a host.
  std::vector<std::string> warnings() const;

 private:
  std::vector<const Placement*> neighbours(int rank) const;
  double core_share(int rank) const;

  std::vector<Placement> ranks_;
};

/// Sorted numbers as "0-3,8".
std::string format_cpus(const std::vector<int>& cpus);

}  // namespace lockstep
