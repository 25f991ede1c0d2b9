#pragma once

// h5py's own compression, which HDF5 does not ship.

namespace lockstep {

/// Lets HDF5 read it. Call it inside enter_library().
void register_lzf_filter();

}  // namespace lockstep
