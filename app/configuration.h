#pragma once

#include <string>
#include <vector>

#include "app/command.h"
#include "lib/bench/settings.h"

namespace lockstep {

inline Flag config_flag() {
  return {"config", "CONFIG", "A YAML recipe; `trainer settings` lists the keys", 'f', false, {"--exp-file"}};
}

/// The -f file, if there is one, with the KEY=VALUE `assignments` over it.
struct Configuration {
  Config job;
  BenchSettings bench;                     ///< Any recipe may hold these, but they are no part of a run.
  std::optional<Translation> translation;  ///< If the file is a reference script's, for one of `families`.

  /// Collective: rank 0 reads the file, so it need not be on a shared disk.
  Configuration(const Arguments& arguments, const std::vector<std::string>& assignments, Communicator& comm,
                Families families = {});
};

}  // namespace lockstep
