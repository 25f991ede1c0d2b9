#pragma once

// What the importers of volumes share.

#include "lib/data/importer.h"
#include "lib/families/volume/records.h"

namespace lockstep::volume {

Importer decathlon_importer();
Importer brats_importer();
/// The review of both importers.
Review review();

/// The flags that pack_cases() reads, with their help texts.
std::map<std::string, std::string> case_flags();

struct ListedCases {
  std::vector<CaseFiles> train;
  std::vector<CaseFiles> val;          ///< Empty unless the source sets cases aside for validation.
  Plan plan;                           ///< With only the channels' names and the labels.
  std::vector<Path> splits_files;      ///< The paths at which to look for nnU-Net's splits_final.json.
  std::optional<Labels> fewer_labels;  ///< They replace the plan's labels if no case has a label beyond them.
};

/// Collective. Surveys the cases, completes the plan, and returns the split "train" with its folds, and perhaps "val".
/// A split that is added to a data set takes that data set's plan.
Splits pack_cases(ListedCases listed, const ImportRequest& request);

/// Does the same for training cases alone.
Splits pack_cases(std::vector<CaseFiles> cases, Plan plan, const std::vector<Path>& splits_files,
                  const ImportRequest& request);

}  // namespace lockstep::volume
