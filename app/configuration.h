#pragma once

#include <string>
#include <vector>

#include "app/command.h"
#include "lib/bench/settings.h"

namespace lockstep {

inline Flag config_flag() {
  return {"config", "CONFIG", "A YAML recipe; `trainer settings` lists the keys", 'f', false, {"--exp-file"}};
}

/// The recipe named by -f, if there is one, with the KEY=VALUE `assignments` applied over it.
struct Configuration {
  Config job;                              ///< The run's settings, not yet parsed into RunSettings.
  BenchSettings bench;                     ///< Any recipe may hold these, but they are not stored with a run.
  std::optional<Translation> translation;  ///< Set if the file is in the format of a family's reference script.

  /// Collective: rank 0 reads the file, so it need not be on a shared disk.
  Configuration(const Arguments& arguments, const std::vector<std::string>& assignments, Communicator& comm,
                Families families = {});

  /// The run's settings, with generated data if they name no data. Benchmarks use these.
  Config with_default_data() const;
};

}  // namespace lockstep
