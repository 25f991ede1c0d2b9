#pragma once

// What train.precision=auto stands for on this hardware.

#include <string>

#include "lib/comm/world.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

struct PrecisionChoice {
  std::string precision;
  std::string reason;  ///< A clause for the log, which completes "auto chose it, because".
};

/// Chooses bf16 if that is faster than fp32 on every rank, and otherwise fp32. It judges by the instruction set or the
/// GPU model, never by timing. Opens the GPU if there is one. Collective.
PrecisionChoice choose_precision(const RunSettings& settings, World& world);

/// Replaces train.precision=auto by choose_precision(), and leaves any other value. Collective.
void resolve_precision(RunSettings& settings, World& world);

/// Logs what train.precision=auto chose, and which instructions a CPU uses for 16 bits. Warns if those are slow.
void describe_precision(const RunSettings& settings, const Device& device, Log& log);

/// Names all of the hardware that determines how this run's results are rounded. It extends hardware_kind() with the
/// processor's bf16 unit, if the run uses that.
std::string rounding_hardware(const RunSettings& settings, const Device& device);

}  // namespace lockstep
