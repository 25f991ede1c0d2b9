#pragma once

// How cases are stored; docs/formats.md lists the fields.

#include "data_hdf5/reader.h"
#include "lib/core/random.h"
#include "lib/families/volume/preprocess.h"

namespace lockstep::volume {

/// Bit masks of the folds in which a case is used for training and for validation.
struct Folds {
  int64_t train = 0;
  int64_t val = 0;
};

Description describe(const Plan& plan, int64_t folds);

/// `key` chooses the voxels of the foreground index.
Record make_record(const Prepared& prepared, const std::string& name, const Folds& folds, Key key);

Prepared read_whole(const StoredSample& stored);

/// `image` is float32 [channels, z, y, x], and `labels` is int8 [z, y, x].
struct Patch {
  at::Tensor image;
  at::Tensor labels;
};

Extent stored_size(const StoredSample& stored);

/// Reads only the chunks that the box overlaps. Outside the volume, the image is 0 and the labels are kOutside.
Patch read_patch(const StoredSample& stored, const VoxelBox& box);

/// Draws one of the case's foreground labels uniformly, and then a voxel with that label. Returns nothing if the case
/// has only background.
std::optional<Extent> draw_foreground(const StoredSample& stored, Random& random);

}  // namespace lockstep::volume
