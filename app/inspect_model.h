#pragma once

#include "lib/core/json.h"
#include "lib/report/log.h"

namespace lockstep {

/// Describes a file from torch.export for trainer inspect, with the operators that have no tuned kernel.
Json inspect_exported_model(const Path& path, std::string_view bytes, Log& log);

}  // namespace lockstep
