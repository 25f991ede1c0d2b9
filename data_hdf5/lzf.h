#pragma once

// Support for LZF, the compression filter of h5py, which HDF5 does not ship.

namespace lockstep {

/// Lets HDF5 read LZF-compressed data sets. Call it while holding the lock from enter_library().
void register_lzf_filter();

}  // namespace lockstep
