#include "lib/train/checkpoint/earlier_run.h"

#include <fmt/ranges.h>

#include "lib/core/notices.h"
#include "lib/train/checkpoint/settings_changes.h"

namespace lockstep {
namespace {

/// The valid checkpoint with the most steps, leaving out latest.safetensors.
std::optional<Path> find_fallback(const RunPaths& paths, const RunFolder& folder) {
  std::optional<Path> found;
  int64_t most_steps = -1;
  for (const auto& kind :
       {folder.numbered("step"), folder.numbered("epoch"), std::map<int64_t, Path>{{0, paths.best()}}}) {
    for (auto newest = kind.rbegin(); newest != kind.rend(); ++newest) {
      try {
        const int64_t step = Checkpoint::read(newest->second).state.step;
        if (step > most_steps) found = newest->second;
        most_steps = std::max(most_steps, step);
        break;
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): try the next older checkpoint.
      }
    }
  }
  return found;
}

/// The "file" to resume from, and the "damage" of latest.safetensors if that cannot be used.
Json choose_checkpoint(const RunPaths& paths, const RunFolder& folder) {
  if (exists(paths.latest())) File(paths.latest(), File::Mode::read);  // Missing permission is not damage.
  try {
    Checkpoint::read(paths.latest());
    return {{"file", paths.latest().lexically_relative(paths.folder)}, {"damage", ""}};
  } catch (const NewerCheckpoint&) {
    throw;
  } catch (const InputError& error) {
    const auto fallback = find_fallback(paths, folder);
    if (!fallback) bad_input("{}, and no earlier checkpoint is valid; restore one, or choose another -o", error.what());
    const Json summary = folder.summary();
    const bool was_tidied = !exists(paths.latest()) && summary.value("status", "") == "finished";
    return {{"file", fallback->lexically_relative(paths.folder)},
            {"damage", error.what()},
            {"finished_summary", was_tidied ? summary : Json()}};
  }
}

}  // namespace

EarlierRun EarlierRun::read(const RunPaths& paths, const RunFolder* folder, const RunSettings& now,
                            Communicator& comm) {
  using Holds = RunFolder::Holds;
  constexpr Label kLabel{"reading the run folder"};
  const std::string told = folder != nullptr ? std::to_string(static_cast<int>(folder->holds())) : "";
  const auto holds = static_cast<Holds>(std::stoi(broadcast_bytes(comm, told, kLabel)));

  EarlierRun earlier{.finished = holds == Holds::finished_run};
  if (const Path given = now.checkpoint.resume_from; !given.empty() && holds <= Holds::settings) {
    earlier.source = given;
    std::string bytes = broadcast_bytes(comm, comm.is_root() ? read_file(given) : "", kLabel);
    if (is_torch_file(bytes)) {
      earlier.of_script = with_context(given, [&] { return parse_torch_checkpoint(bytes); });
      return earlier;
    }
    earlier.checkpoint = Checkpoint::parse(std::move(bytes), given);
    earlier.job = now.parse_stored(earlier.checkpoint->settings, given);
  } else if (holds == Holds::settings) {
    earlier.job = now.parse_stored(broadcast_bytes(comm, comm.is_root() ? read_file(paths.config()) : "", kLabel),
                                   paths.config());
  } else if (holds != Holds::nothing) {
    const Json chosen = parse_json_or_null(
        broadcast_bytes(comm, folder != nullptr ? to_text(choose_checkpoint(paths, *folder)) : "", kLabel));
    earlier.source = paths.folder / chosen["file"].get<std::string>();
    earlier.damage = chosen["damage"];
    earlier.finished = earlier.finished && earlier.damage.empty();
    earlier.finished_summary = chosen.value("finished_summary", Json());
    earlier.checkpoint = Checkpoint::read(earlier.source, comm);
    earlier.job = now.parse_stored(earlier.checkpoint->settings, earlier.source);
  }
  return earlier;
}

void EarlierRun::pass_on(RunSettings& now) const {
  TrainSettings& train = now.train;
  if (job && !train.global_batch) train.global_batch = job->train.global_batch;
  if (job && train.micro_batch == 0) train.micro_batch = job->train.micro_batch;
  if (job && train.precision == "auto" && job->train.precision != "auto") {
    train.precision = job->train.precision;
    now.reason_for_precision = "the run began in it";
  }
  if (train.reproducible && !train.threads) train.threads = job ? job->train.threads.value_or(1) : 1;
}

void EarlierRun::keep_alternatives(const Config& alternatives, RunSettings& now) const {
  if (!job || alternatives.empty()) return;
  Config stored = parse_config(job->schema().to_yaml(), "the run's settings");
  for (const Setting& setting : now.schema().settings()) {
    const auto other = alternatives.find(setting.key());
    if (other == alternatives.end() || stored[setting.key()].items != other->second.items) continue;
    const Json for_new_runs = setting.value();
    setting.assign(other->second);
    if (setting.value() != for_new_runs)
      note(setting.key(), setting.key(),
           fmt::format("this run keeps {}, with which it began", to_text(setting.value())));
  }
}

std::vector<std::string> EarlierRun::check_same(const RunSettings& now, const RunState& fresh, const RunPaths& paths,
                                                bool allow_change) const {
  if (!job) return {};
  std::vector<std::string> allowable;
  std::vector<std::string> differences;
  for (const SettingChange& change : find_changed_settings(now, *job))
    (change.can_be_allowed ? allowable : differences).push_back(change.text);
  const auto compare = [&](std::string_view what, const std::string& hash, const std::string& before) {
    if (hash == before) return;
    differences.push_back(
        fmt::format("the {} data in data.path has the content hash '{}', but had '{}'", what, hash, before));
  };
  if (checkpoint) {
    const RunState& before = checkpoint->state;
    compare("training", fresh.train_hash, before.train_hash);
    // Scores on other data could not be ranked against the best so far; before there is one, the split may change.
    if (!before.best.is_null()) compare("validation", fresh.val_hash, before.val_hash);
    // Checkpoints of release 089d0d6 do not name the bf16 unit, which follows in brackets.
    const bool is_same_hardware =
        fresh.hardware == before.hardware || fresh.hardware.starts_with(before.hardware + " (");
    if (now.train.reproducible && job->train.reproducible && !is_same_hardware) {
      allowable.push_back(fmt::format("the hardware is {}, but was {}, which train.reproducible must keep",
                                      fresh.hardware, before.hardware));
    }
  }
  if (!differences.empty()) {
    std::ranges::copy(allowable, std::back_inserter(differences));
    bad_input("{} holds another run: {}. Choose another -o, or remove that folder", paths.folder.string(),
              fmt::join(differences, "; "));
  }
  if (!allowable.empty() && !allow_change) {
    bad_input("{} holds another run: {}. Pass --allow-change to resume it with these changes, or choose another -o",
              paths.folder.string(), fmt::join(allowable, "; "));
  }
  return allowable;
}

}  // namespace lockstep
