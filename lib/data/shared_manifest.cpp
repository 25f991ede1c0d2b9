#include "lib/data/shared_manifest.h"

#include "data_hdf5/format.h"

namespace lockstep {

std::string read_manifest_together(const Path& data, const std::string& split, Communicator& comm) {
  constexpr Label kOpening{"opening the data"};
  const std::string folder = data / split;
  const bool has_other_folder = broadcast_bytes(comm, folder, kOpening) != folder;
  const bool reads = comm.is_first_on_host() || has_other_folder;
  const std::string own = reads ? read_manifest_text(data, split) : "";
  std::string of_root = broadcast_bytes(comm, own, kOpening);
  if (!on_any_rank(comm, reads && own != of_root, kOpening)) return of_root;
  return reads ? own : read_manifest_text(data, split);
}

}  // namespace lockstep
