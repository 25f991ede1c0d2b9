#pragma once

// data.val_share and data.folds, which divide a training split when it is opened, so that it need not be packed again.

#include "data_hdf5/reader.h"
#include "lib/comm/communicator.h"
#include "lib/train/settings.h"

namespace lockstep {

/// Returns the fold that holds out each sample. With data.val_share, the held-out samples are fold 0. The result
/// depends only on the split and the settings. Collective.
std::vector<int64_t> assign_folds(const Reader& split, const DataSettings::HeldOut& settings, Communicator& comm);

enum class Part { training, held_out };

/// Returns the samples that `fold` trains on or holds out. Collective.
std::unique_ptr<Reader> select_part(std::unique_ptr<Reader> split, const DataSettings::HeldOut& settings, int64_t fold,
                                    Part part, Communicator& comm);

}  // namespace lockstep
