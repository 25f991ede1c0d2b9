#pragma once

// Finds the frames in a user's netCDF-4 and HDF5 files, and sorts them into splits and trajectories.

#include "data_hdf5/grids/grid_file.h"
#include "lib/core/recent_cache.h"
#include "lib/data/importer.h"

namespace lockstep::grids {

/// Consecutive time steps of one sample, in one block of one file.
struct Run {
  size_t file = 0;
  size_t block = 0;
  int64_t sample = 0;
  int64_t first_step = 0;
  int64_t steps = 1;
  int64_t trajectory = 0;  ///< Runs that continue each other have the same number, which no other split has.
  int64_t position = 0;    ///< Of the first step within the trajectory.
};

/// The flags --val-first and --val-last, with their help texts.
std::map<std::string, std::string> hold_out_flags();

/// Lists the files of a source, which is a file or a folder.
std::vector<Path> list_array_files(const Path& source);

class GridSource {
 public:
  /// Collective.
  GridSource(const ImportRequest& request, Choice choice);

  /// Thread-safe. The most recent files stay open.
  std::shared_ptr<const GridFile> open(size_t file) const;
  const Path& path_of(size_t file) const { return files_[file]; }
  /// Names a time step of a run, as in "2019.nc, sample 3, step 12".
  std::string name_of(const Run& run, const Block& block, int64_t step) const;

  std::map<std::string, std::vector<Run>> splits;
  double interval = 0;  ///< The usual time between steps, or 0 if the files have no times.

 private:
  Path folder_;
  std::vector<Path> files_;
  Choice choice_;
  mutable RecentCache<size_t, GridFile> open_files_{2};
};

}  // namespace lockstep::grids
