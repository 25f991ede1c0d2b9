#pragma once

// What the importers of clouds and of meshes share.

#include "lib/families/points/records.h"

namespace lockstep::points {

Importer clouds_importer();
Importer meshes_importer();
/// The review of both importers.
Review review();

/// Where one pair comes from.
struct Source {
  std::string name;
  std::string split;
  std::string category;
  std::function<uint64_t()> stamp;
  std::function<Pair()> read;  ///< Thread-safe.

  /// Takes the split and the category from the folders in `name`.
  static Source named(const Path& name);
};

/// The name and help text of the flag --val-share, which make_splits() reads.
std::pair<std::string, std::string> val_share_flag();

/// Groups the sources by split. If there is no split val, it holds out part of train, chosen evenly by category and by
/// a hash of the names.
Splits make_splits(std::vector<Source> sources, const ImportRequest& request, int64_t typical_points);

int64_t count_option(const ImportRequest& request, const std::string& flag, int64_t usual, int64_t least);

/// Throws an InputError for a cloud that is too small or has no extent.
void check_cloud(const Geometry& cloud, int64_t fewest, const std::string& where, std::string_view advice);

}  // namespace lockstep::points
