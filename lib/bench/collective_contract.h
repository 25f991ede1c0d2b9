#pragma once

#include <optional>
#include <string>

#include "lib/comm/communicator.h"

namespace lockstep {

/// Tests every operation of `comm` with tensors on `device` whose correct results are known exactly. Collective.
/// Returns a description of the first failure on this rank, if there is one.
std::optional<std::string> find_broken_promise(Communicator& comm, at::Device device);

}  // namespace lockstep
