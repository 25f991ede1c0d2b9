#pragma once

#include "lib/families/volume/inference.h"

namespace lockstep::volume {

/// How a volume in the plan's order of axes lies in its NIfTI file.
struct FileGrid {
  NiftiHeader header;
  Turn from_plan;
};

/// Writes the probabilities of all outputs as the channels of a NIfTI file, and holds at most one channel in memory.
class ProbabilityFile {
 public:
  /// `size` is the scan's, and `crop` the part of it that the blocks cover, both in the plan's order of axes.
  ProbabilityFile(const Path& path, const FileGrid& grid, const Targets& targets, const Extent& size,
                  const VoxelBox& crop);

  /// The block is on the crop's own grid.
  void add(const LogitBlock& block);
  void commit();

 private:
  int64_t offset_of(int64_t output) const;

  AtomicFile out_;
  const FileGrid& grid_;
  const Targets& targets_;
  Extent size_;
  VoxelBox crop_;
  int64_t header_bytes_ = 0;
};

}  // namespace lockstep::volume
