#pragma once

#include <c10/core/DeviceType.h>
#include <c10/core/ScalarType.h>

#include <optional>
#include <string_view>

namespace lockstep {

struct Precision {
  c10::ScalarType stored = c10::kFloat;    ///< The type of weights, gradients and optimiser state.
  std::optional<c10::ScalarType> lowered;  ///< The autocast type of convolutions and matrix multiplications, if any.
  c10::DeviceType device = c10::kCPU;

  /// `name` is "fp32", "fp64", "bf16" or "fp16".
  static Precision named(std::string_view name, c10::DeviceType device);
};

/// Enables mixed precision on this thread for its lifetime, like torch.autocast. Use it around forward passes, and do
/// not nest it.
class Autocast {
 public:
  explicit Autocast(const Precision& precision);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  c10::DeviceType device_;
};

}  // namespace lockstep
