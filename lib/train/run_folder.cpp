#include "lib/train/run_folder.h"

#include <map>

#include "lib/core/text.h"

namespace lockstep {
namespace {

// Tells a run's config.yaml from a user's own of that name.
constexpr std::string_view kConfigHeading = "# The resolved settings of this run, written by Lockstep.\n";

Json read_summary(const RunPaths& paths) {
  if (!exists(paths.summary())) return Json::object();
  const Json summary = parse_json_or_null(read_file(paths.summary()));
  return summary.is_object() ? summary : Json::object();
}

void record_failure(const RunPaths& paths, ExitStatus status, const std::string& message) {
  File(paths.log(), File::Mode::append).write(bytes_of(timestamped("error: " + message)));
  Json summary = read_summary(paths);
  summary["status"] = status == ExitStatus::bad_input ? "bad_input" : "failed";
  summary["error"] = message;
  write_json(paths.summary(), summary);
}

}  // namespace

RunFolder::RunFolder(RunPaths paths) : paths_(std::move(paths)) {
  if (exists(paths_.config()) && read_file(paths_.config()).starts_with(kConfigHeading)) {
    claim();
    holds_ = inspect_run();
    return;
  }
  if (exists(paths_.folder) && !is_directory(paths_.folder))
    bad_input("-o {} is a file, not a folder", paths_.folder.string());
  for (const Path& path : {paths_.config(), paths_.log(), paths_.metrics(), paths_.summary(), paths_.tensorboard(),
                           paths_.checkpoints()}) {
    if (exists(path)) {
      bad_input("{} exists and is not from a run that can be continued; choose another -o", path.string());
    }
  }
}

void RunFolder::claim() {
  claim_ = std::make_shared<Claim>(paths_.folder / ".lock");
  if (!claim_->lock.try_lock()) {
    bad_input("another job is running in {}; wait for it or choose another -o", paths_.folder.string());
  }
}

RunFolder::Holds RunFolder::inspect_run() const {
  const Json summary = read_summary(paths_);
  if (exists(paths_.latest()))
    return summary.value("status", "") == "finished" ? Holds::finished_run : Holds::checkpoint;
  // Starting again would overwrite its best checkpoint and its curves.
  if (const int64_t step = summary.value("step", int64_t{0}); step > 0) {
    bad_input("{} is missing, but this run had reached step {}; restore it or choose another -o",
              paths_.latest().string(), step);
  }
  // It failed with nothing to show, as when memory does not suffice, and the advice was to change a setting.
  const bool has_curves = exists(paths_.metrics()) && file_size(paths_.metrics()) > 0;
  return summary.contains("error") && !has_curves && (!exists(paths_.checkpoints()) || is_empty(paths_.checkpoints()))
             ? Holds::nothing
             : Holds::settings;
}

void RunFolder::open(const std::string& settings, int64_t step, Log& log, Alarm& alarm) {
  if (!claim_) {
    make_folders(paths_.folder);
    claim();
    if (exists(paths_.config())) bad_input("another job has just started a run in {}", paths_.folder.string());
  }
  write_atomically(paths_.config(), std::string(kConfigHeading) + settings);
  make_folders(paths_.checkpoints());
  remove_temporaries(paths_.folder);
  remove_temporaries(paths_.checkpoints());
  log.attach(paths_.log());
  metrics_.emplace(paths_.metrics(), paths_.tensorboard(), step);
  alarm.set_witness([paths = paths_, claim = claim_](ExitStatus status, const std::string& message) {
    // For good: this must be the last word, and what a GPU holds after NCCL is aborted must not be saved.
    claim->writing.lock();
    record_failure(paths, status, message);
  });
}

void RunFolder::write_summary(const Json& summary) const {
  const std::scoped_lock lock(claim_->writing);
  write_json(paths_.summary(), summary);
}

// `latest` comes last: a job that dies on the way repeats this step and writes the other names again.
void RunFolder::save(const Checkpoint& checkpoint, const Occasion& occasion, int64_t keep) {
  std::vector<Path> names;
  if (keep > 1) names.push_back(paths_.checkpoints() / fmt::format("step-{}.safetensors", checkpoint.state.step));
  if (occasion.archive_epoch)
    names.push_back(paths_.checkpoints() / fmt::format("epoch-{}.safetensors", *occasion.archive_epoch));
  if (occasion.is_best) names.push_back(paths_.best());
  names.push_back(paths_.latest());

  const std::scoped_lock lock(claim_->writing);
  metrics_.value().sync();
  checkpoint.write(names.front());
  for (size_t i = 1; i < names.size(); ++i) link_or_copy(names.front(), names[i]);
  if (keep > 1) prune(checkpoint.state.step, keep);
}

// Files from later steps are there only if the user went back; they must not crowd out the new ones.
void RunFolder::prune(int64_t step, int64_t keep) const {
  constexpr std::string_view kPrefix = "step-";
  std::map<int64_t, Path> by_step;
  for (const auto& entry : std::filesystem::directory_iterator(paths_.checkpoints())) {
    const std::string stem = entry.path().stem();
    if (!stem.starts_with(kPrefix) || entry.path().extension() != ".safetensors") continue;
    const auto saved_at = parse_integer(stem.substr(kPrefix.size()));
    if (saved_at && *saved_at <= step) by_step[*saved_at] = entry.path();
  }
  for (; std::ssize(by_step) > keep; by_step.erase(by_step.begin())) remove(by_step.begin()->second);
}

}  // namespace lockstep
