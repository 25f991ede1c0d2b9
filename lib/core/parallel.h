#pragma once

#include <cstdint>
#include <functional>

namespace lockstep {

/// Calls `body` for each index in [0, count) on `threads` threads, the caller's among them. If calls throw, stops
/// early and rethrows the error of the lowest index.
void for_each_index(int64_t count, int threads, const std::function<void(int64_t)>& body);

}  // namespace lockstep
