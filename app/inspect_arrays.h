#pragma once

#include "lib/core/json.h"
#include "lib/report/log.h"

namespace lockstep {

/// Lists the variables of a netCDF-4 or HDF5 file, with the range of their physical values.
Json inspect_arrays(const Path& path, Log& log);

}  // namespace lockstep
