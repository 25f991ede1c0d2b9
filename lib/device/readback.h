#pragma once

#include <deque>
#include <optional>

#include "lib/device/device.h"

namespace lockstep {

/// Brings a small tensor of each step to the host without making that wait for the GPU, by handing it out some steps
/// late. The delay is fixed, so all ranks see a step's values at the same time. Main thread only.
class Readback {
 public:
  struct Arrival {
    int64_t step = 0;
    at::Tensor values;  ///< On the CPU.
  };

  /// `device` must outlive it.
  explicit Readback(const Device& device) : device_(device) {}

  void send(int64_t step, const at::Tensor& values);

  /// The oldest, if it is due, or with `at_once` if there is any.
  std::optional<Arrival> take(bool at_once);

 private:
  const Device& device_;
  std::deque<std::pair<Event, Arrival>> on_the_way_;
};

}  // namespace lockstep
