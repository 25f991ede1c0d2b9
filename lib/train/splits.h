#pragma once

#include <memory>
#include <string>

#include "data_hdf5/reader.h"
#include "lib/report/log.h"
#include "lib/train/run_settings.h"

namespace lockstep {

enum class Wanted { training, validation, both };

/// If the job has a data.source and no data.path, packs what is not in the cache yet, and points the job there.
/// Collective.
void pack_sources(RunSettings& job, Wanted wanted, World& world, Log& log);

/// If the job has a data.stage_to, copies the splits there, and has the job read the copies. Collective.
void stage_data(RunSettings& job, Wanted wanted, World& world, Log& log);

/// Collective. All ranks must find the same content, and they share out checking that each shard is there and has its
/// size.
std::unique_ptr<Reader> open_split(const RunSettings& job, const std::string& split, Communicator& comm);

/// Collective. Null if the job names no validation split and the data has no "val".
std::unique_ptr<Reader> open_validation_split(const RunSettings& job, Communicator& comm);

}  // namespace lockstep
