#pragma once

// What the importers of volumes share.

#include "lib/data/importer.h"
#include "lib/families/volume/records.h"

namespace lockstep::volume {

Importer decathlon_importer();
Importer brats_importer();

/// The flags that pack_cases() reads, with their help texts.
std::map<std::string, std::string> case_flags();

/// Collective. Surveys the cases, completes `plan`, which has the channels' names and the labels, and returns the split
/// "train" with its folds. A split that is added to a data set takes that data set's plan. `splits_files` are the paths
/// at which to look for nnU-Net's splits_final.json.
Splits pack_cases(std::vector<CaseFiles> cases, Plan plan, const std::vector<Path>& splits_files,
                  const ImportRequest& request);

}  // namespace lockstep::volume
