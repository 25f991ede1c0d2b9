#pragma once

#include <optional>
#include <string>

#include "lib/comm/communicator.h"

namespace lockstep {

/// Collective. Puts `comm` through all that its interface promises, with tensors on `device` whose right results are
/// known exactly. Returns what first went wrong on this rank.
std::optional<std::string> find_broken_promise(Communicator& comm, at::Device device);

}  // namespace lockstep
