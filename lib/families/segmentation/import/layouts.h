#pragma once

// What well-known data sets and labelling tools put beside their images and masks.

#include "lib/families/segmentation/import/pairing.h"
#include "lib/families/segmentation/import/pairs.h"

namespace lockstep::segmentation {

/// The split of each image that Pascal VOC's ImageSets/Segmentation lists, by the image's stem.
struct SplitLists {
  Path folder;
  std::map<std::string, std::string> splits;

  /// Returns nothing unless that folder lies beside the masks' folder.
  static std::optional<SplitLists> beside(const Folders& folders);
};

/// Finds the table of classes that CVAT or Roboflow exports with the masks.
std::optional<Path> find_class_table(const Folders& folders, const Path& first_mask);

/// Whether the suffix is that of the masks that Cityscapes is published with. Their values are ids of 34 labels.
bool are_cityscapes_ids(const std::string& mask_suffix);
/// Maps those ids to the 19 classes that the benchmark evaluates.
ClassTable cityscapes_table();

bool are_loveda_masks(const Folders& folders);

}  // namespace lockstep::segmentation
