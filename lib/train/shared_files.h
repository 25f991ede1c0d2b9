#pragma once

#include <list>

#include "lib/comm/communicator.h"
#include "lib/core/mapped_file.h"
#include "lib/train/run_settings.h"

namespace lockstep {

/// Rank 0 reads the files that the settings whose keys begin with `prefix` name, and broadcasts them, so that a
/// thousand ranks do not all ask the file system. A file that cannot be read is left to the code that opens it.
/// Collective.
std::list<ProvidedFile> share_files(const RunSettings& settings, std::string_view prefix, Communicator& comm);

}  // namespace lockstep
