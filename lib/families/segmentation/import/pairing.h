#pragma once

// Decides from names alone which folder holds the masks of which images, and which mask belongs to which image.

#include <optional>
#include <string>
#include <vector>

#include "lib/core/files.h"

namespace lockstep::segmentation {

/// The two paths are equal if the masks lie beside their images.
struct Folders {
  Path images;
  Path masks;
};

/// Finds pairs of folders such as images/ and masks/, or train/ and trainannot/, at any depth.
std::vector<Folders> find_folders(const Path& source);

/// Removes a word for images from the end of a folder's name: "train_images" gives "train".
std::string without_word_for_images(const std::string& name);

struct Pairing {
  struct Entry {
    Path image;
    Path mask;  ///< For an image without a mask, the path at which one was expected.
    bool has_mask = false;
  };

  std::vector<Entry> entries;
  std::vector<Path> spare_masks;
  std::string mask_suffix;  ///< What the masks' names have after the part that they share with their images' names.
};

/// Pairs the files of two folders. Without `mask_suffix`, it takes the suffix that gives the most images a mask.
Pairing pair_files(const Folders& folders, const std::optional<std::string>& mask_suffix);

}  // namespace lockstep::segmentation
