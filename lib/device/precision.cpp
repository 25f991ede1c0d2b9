#include "lib/device/precision.h"

#include <ATen/autocast_mode.h>

namespace lockstep {

Precision Precision::named(std::string_view name, c10::DeviceType device) {
  Precision precision{.stored = name == "fp64" ? at::kDouble : at::kFloat, .device = device};
  if (name == "bf16") precision.lowered = at::kBFloat16;
  if (name == "fp16") precision.lowered = at::kHalf;
  return precision;
}

Autocast::Autocast(const Precision& precision) : device_(precision.device) {
  if (!precision.lowered) return;
  // A cached cast of a weight would outlive the update, and be missing from a captured graph.
  at::autocast::set_autocast_cache_enabled(false);
  at::autocast::set_autocast_dtype(device_, *precision.lowered);
  at::autocast::set_autocast_enabled(device_, true);
}

Autocast::~Autocast() { at::autocast::set_autocast_enabled(device_, false); }

}  // namespace lockstep
