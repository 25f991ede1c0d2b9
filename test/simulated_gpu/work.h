#pragma once

// Counts what a GPU would have to do. An operation of LibTorch counts as one kernel that reads each argument and writes
// each result once, which is the least that it can take. A convolution's backward pass counts once for each gradient.
// One of our kernels counts as moving the whole of each allocation that it uses.

#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace lockstep::simulation {

struct Work {
  std::map<std::string, int64_t> kernels;  ///< By the operation's name.
  int64_t bytes = 0;
  std::set<std::string> autotuned_shapes;  ///< cuDNN would time its algorithms for each of these convolutions.
};

/// The work since the program began, which a caller may clear. Replays of a graph do not count.
inline Work& work() {
  static Work counted;
  return counted;
}

inline void count_kernel(const std::string& name, int64_t bytes) {
  ++work().kernels[name];
  work().bytes += bytes;
}

}  // namespace lockstep::simulation
