#pragma once

#include "lib/comm/communicator.h"

namespace lockstep {

constexpr Label kBench{"benchmark"};

/// Gathers named measurements from every rank, and gives their maximum, sum and mean.
class AllRanks {
 public:
  /// Collective.
  AllRanks(const Json& mine, Communicator& comm) : by_rank_(gather_json(comm, mine, kBench)) {}

  const std::vector<Json>& by_rank() const { return by_rank_; }

  double largest(const char* figure) const {
    double value = 0;
    for (const Json& figures : by_rank_) value = std::max(value, figures.at(figure).get<double>());
    return value;
  }

  double total(const char* figure) const {
    double value = 0;
    for (const Json& figures : by_rank_) value += figures.at(figure).get<double>();
    return value;
  }

  double mean(const char* figure) const { return total(figure) / static_cast<double>(by_rank_.size()); }

 private:
  std::vector<Json> by_rank_;
};

}  // namespace lockstep
