#pragma once

#include <memory>
#include <string>

#include "data_hdf5/reader.h"
#include "lib/comm/world.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

enum class Wanted { training, validation, both };

/// If data.source is set and data.path is not, packs the files that are not in the cache yet, and sets data.path and
/// the splits' names to the packed data.
/// Collective.
void pack_sources(RunSettings& settings, Wanted wanted, World& world, Log& log);

/// If data.stage_to is set, copies the splits there and records the copies in data.staged. Collective.
void stage_data(RunSettings& settings, Wanted wanted, World& world, Log& log);

/// Opens one split. All ranks must find the same content, and they divide the work of checking that each shard exists
/// and has the right size. Collective.
std::unique_ptr<Reader> open_split(const RunSettings& settings, const std::string& split, Communicator& comm);

/// Returns null if data.val_split is unset and the data has no split "val". Collective.
std::unique_ptr<Reader> open_validation_split(const RunSettings& settings, Communicator& comm);

}  // namespace lockstep
