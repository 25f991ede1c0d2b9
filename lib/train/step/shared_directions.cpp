#include "lib/train/step/shared_directions.h"

#include <algorithm>
#include <numeric>

namespace lockstep {

std::vector<int> divide_among_ranks(const std::vector<double>& costs, int ranks) {
  std::vector<size_t> largest_first(costs.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), [&](size_t piece) { return costs[piece]; });
  std::vector<double> loads(ranks);
  std::vector<int> owners(costs.size());
  for (const size_t piece : largest_first) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += costs[piece];
    owners[piece] = static_cast<int>(lightest - loads.begin());
  }
  return owners;
}

// An all-reduce needs few messages on any number of ranks. Adding -0 changes no number, whereas +0 would change -0.
void exchange_directions(const FlatParameters& parameters, const at::Tensor& directions, const std::vector<int>& owners,
                         Communicator& comm) {
  for (size_t i = 0; i < owners.size(); ++i) {
    if (owners[i] != comm.rank()) FlatParameters::view(directions, parameters.entries()[i]).fill_(-0.0);
  }
  comm.all_reduce(directions, {"sharing Muon's updates"}).wait();
}

}  // namespace lockstep
