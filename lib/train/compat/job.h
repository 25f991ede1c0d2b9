#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/comm/world.h"
#include "lib/family/model.h"
#include "lib/train/checkpoint/settings_changes.h"

namespace lockstep {

/// The members that release 089d0d6's class Job had beyond its settings. Job is an alias of RunSettings, which inherits
/// them. Each one calls the free function that its comment names, and new code should call that function.
class JobAdapter {
 public:
  using Change = SettingChange;

  /// find_changed_settings()
  std::vector<Change> changes_from(const RunSettings& earlier) const;
  /// The text of each result of find_changed_settings().
  std::vector<std::string> differences_from(const RunSettings& earlier) const;
  /// require_same_settings()
  void require_same_on_all_ranks(Communicator& comm) const;
  /// lockstep::compute_threads()
  int compute_threads(const World& world) const;
  /// lockstep::loader_threads()
  int loader_threads(const World& world) const;
  /// build_model()
  std::unique_ptr<FamilyModel> make_loop(const Description& training_data, World& world) const;

 private:
  friend class RunSettings;
  JobAdapter() = default;
  const RunSettings& settings() const;
};

}  // namespace lockstep
