#include "lib/train/earlier_run.h"

#include <fmt/ranges.h>

namespace lockstep {

EarlierRun EarlierRun::read(const RunPaths& paths, const RunFolder* folder, const Job& now, Communicator& comm) {
  using Holds = RunFolder::Holds;
  constexpr Label kLabel{"reading the run folder"};
  const std::string told = folder != nullptr ? std::to_string(static_cast<int>(folder->holds())) : "";
  const auto holds = static_cast<Holds>(std::stoi(broadcast_bytes(comm, told, kLabel)));

  EarlierRun earlier{.finished = holds == Holds::finished_run};
  if (const Path given = now.checkpoint.resume_from; !given.empty() && holds <= Holds::settings) {
    earlier.checkpoint = Checkpoint::read(given, comm);
    earlier.job = now.parse_stored(earlier.checkpoint->settings, given);
  } else if (holds == Holds::settings) {
    earlier.job = now.parse_stored(broadcast_bytes(comm, comm.is_root() ? read_file(paths.config()) : "", kLabel),
                                   paths.config());
  } else if (holds != Holds::nothing) {
    try {
      earlier.checkpoint = Checkpoint::read(paths.latest(), comm);
    } catch (const InputError& error) {
      bad_input("{}; to go on from an earlier checkpoint, move this one away and copy that one to its name",
                error.what());
    }
    earlier.job = now.parse_stored(earlier.checkpoint->settings, paths.latest());
  }
  return earlier;
}

void EarlierRun::check_same(const Job& now, const RunState& fresh, const RunPaths& paths) const {
  if (!job) return;
  std::vector<std::string> differences = now.differences_from(*job);
  const auto compare = [&](std::string_view what, const std::string& hash, const std::string& before) {
    if (hash == before) return;
    differences.push_back(
        fmt::format("the {} data in data.path has the content hash '{}', but had '{}'", what, hash, before));
  };
  if (checkpoint) {
    compare("training", fresh.train_hash, checkpoint->state.train_hash);
    // Scores on other data could not be ranked against the best so far; before there is one, the split may change.
    if (!checkpoint->state.best.is_null()) compare("validation", fresh.val_hash, checkpoint->state.val_hash);
  }
  if (!differences.empty()) {
    bad_input("{} holds another run: {}. Choose another -o, or remove that folder", paths.folder.string(),
              fmt::join(differences, "; "));
  }
}

}  // namespace lockstep
