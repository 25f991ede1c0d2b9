#pragma once

#include <vector>

#include "lib/comm/communicator.h"
#include "lib/train/step/flat_parameters.h"

namespace lockstep {

/// Returns a rank for each piece of work, so that the ranks' sums of `costs` are nearly equal.
std::vector<int> divide_among_ranks(const std::vector<double>& costs, int ranks);

/// Gives every rank the direction of each parameter from the rank that `owners` names for it, bit for bit. `directions`
/// has the layout of `parameters`. Collective.
void exchange_directions(const FlatParameters& parameters, const at::Tensor& directions, const std::vector<int>& owners,
                         Communicator& comm);

}  // namespace lockstep
