#pragma once

#include <deque>
#include <optional>

#include "lib/device/device.h"

namespace lockstep {

/// Copies a small tensor from each step to the host without making the host wait for the GPU, by returning it a few
/// steps late. The delay is fixed, so all ranks see a step's values during the same later step. Main thread only.
class Readback {
 public:
  struct Arrival {
    int64_t step = 0;
    at::Tensor values;  ///< On the CPU.
  };

  /// `device` must outlive it.
  explicit Readback(const Device& device) : device_(device) {}

  void send(int64_t step, const at::Tensor& values);

  /// Returns the oldest values once their delay has passed. With `at_once`, waits for them regardless of the delay.
  std::optional<Arrival> take(bool at_once);

 private:
  const Device& device_;
  std::deque<std::pair<Event, Arrival>> on_the_way_;
};

}  // namespace lockstep
