#pragma once

#include <c10/core/DeviceType.h>
#include <c10/core/ScalarType.h>

#include <optional>
#include <string_view>

namespace lockstep {

struct Precision {
  c10::ScalarType stored = c10::kFloat;    ///< Of weights, gradients and optimiser state.
  std::optional<c10::ScalarType> lowered;  ///< Of convolutions and matrix products, if that is another.
  c10::DeviceType device = c10::kCPU;

  /// "fp32", "fp64", "bf16" or "fp16".
  static Precision named(std::string_view name, c10::DeviceType device);
};

/// While it lives, this thread's operations are lowered as by torch.autocast. For forward passes; do not nest it.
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
