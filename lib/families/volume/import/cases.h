#pragma once

// What the importers of volumes share.

#include "lib/data/importer.h"
#include "lib/families/volume/records.h"

namespace lockstep::volume {

Importer decathlon_importer();
Importer brats_importer();

/// Those that pack_cases() reads.
std::map<std::string, std::string> case_flags();

/// Collective. Surveys the cases, completes `plan`, which has the channels' names and the labels, and gives the split
/// "train" with its folds. A split that is added to a data set takes the plan of that. `splits_files` are where
/// nnU-Net's splits_final.json may lie.
Splits pack_cases(std::vector<CaseFiles> cases, Plan plan, const std::vector<Path>& splits_files,
                  const ImportRequest& request);

}  // namespace lockstep::volume
