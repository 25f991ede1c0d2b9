#pragma once

// How cases are stored; docs/formats.md lists the fields.

#include "data_hdf5/reader.h"
#include "lib/core/random.h"
#include "lib/families/volume/preprocess.h"

namespace lockstep::volume {

/// A bit for each fold.
struct Folds {
  int64_t train = 0;
  int64_t val = 0;
};

Description describe(const Plan& plan, int64_t folds);

/// `key` chooses the voxels of the foreground index.
Record make_record(const Prepared& prepared, const std::string& name, const Folds& folds, Key key);

Prepared read_whole(const StoredSample& stored);

/// float32 [channels, z, y, x] and int8 [z, y, x]
struct Patch {
  at::Tensor image;
  at::Tensor labels;
};

Extent stored_size(const StoredSample& stored);

/// Beyond the volume the image is 0 and the labels are kOutside. It reads only the chunks that the box meets.
Patch read_patch(const StoredSample& stored, const VoxelBox& box);

/// A label of the case, each as likely, and then one of its voxels. Null if there is only background.
std::optional<Extent> draw_foreground(const StoredSample& stored, Random& random);

}  // namespace lockstep::volume
