#pragma once

#include "lib/data/importer.h"

namespace lockstep::classification {

Importer hdf5_importer();
Importer idx_importer();
Importer image_folder_importer();
Importer image_list_importer();
Importer imagenet_importer();

/// The review of all these importers.
Review review();

}  // namespace lockstep::classification
