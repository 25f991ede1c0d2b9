#include "lib/train/checkpoint/run_folder.h"

#include "lib/core/hash.h"
#include "lib/core/outcome.h"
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

}  // namespace

void record_failure(const RunPaths& paths, ExitStatus status, const std::string& message, bool overrules) {
  Json summary = read_summary(paths);
  File(paths.log(), File::Mode::append).write(bytes_of(timestamped("error: " + message)));
  if (summary.contains("error") && !overrules) return;
  summary["status"] = name_of(status);
  summary["error"] = message;
  write_json(paths.summary(), summary);
}

RunFolder::RunFolder(RunPaths paths) : paths_(std::move(paths)) {
  if (exists(paths_.config()) && read_file(paths_.config()).starts_with(kConfigHeading)) {
    access_ = std::make_shared<Access>(paths_.claim());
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

RunFolder::Holds RunFolder::inspect_run() const {
  const Json summary = read_summary(paths_);
  if (exists(paths_.latest()))
    return summary.value("status", "") == "finished" ? Holds::finished_run : Holds::checkpoint;
  if (!numbered("step").empty()) return Holds::checkpoint;
  // Starting again would overwrite its best checkpoint and its curves.
  if (const int64_t step = summary.value("step", int64_t{0}); step > 0) {
    if (!numbered("epoch").empty() || exists(paths_.best())) return Holds::checkpoint;
    bad_input("{} is missing, but this run had reached step {}; restore it or choose another -o",
              paths_.latest().string(), step);
  }
  // A run that failed before any result, for instance out of memory, may start again with other settings.
  const bool has_curves = exists(paths_.metrics()) && file_size(paths_.metrics()) > 0;
  return summary.contains("error") && !has_curves && (!exists(paths_.checkpoints()) || is_empty(paths_.checkpoints()))
             ? Holds::nothing
             : Holds::settings;
}

void RunFolder::release_on(Alarm& alarm) const {
  if (access_)
    alarm.set_witness(
        [access = access_](ExitStatus /*status*/, const std::string& /*message*/) { access->lock.release(); });
}

std::map<int64_t, Path> RunFolder::numbered(std::string_view kind) const {
  const std::string prefix = fmt::format("{}-", kind);
  std::map<int64_t, Path> by_number;
  if (!is_directory(paths_.checkpoints())) return by_number;
  for (const auto& entry : std::filesystem::directory_iterator(paths_.checkpoints())) {
    const std::string stem = entry.path().stem();
    if (!stem.starts_with(prefix) || entry.path().extension() != ".safetensors") continue;
    if (const auto number = parse_integer(stem.substr(prefix.size()))) by_number[*number] = entry.path();
  }
  return by_number;
}

void RunFolder::open(const std::string& settings, int64_t step, Log& log, Alarm& alarm, bool owes_validation) {
  if (!access_) {
    make_folders(paths_.folder);
    access_ = std::make_shared<Access>(paths_.claim());
    if (exists(paths_.config())) bad_input("another job has just started a run in {}", paths_.folder.string());
  }
  access_->lock.check_held();
  // Temporary files go first, because they may be what has filled the disk.
  remove_temporaries(paths_.folder);
  if (exists(paths_.checkpoints())) remove_temporaries(paths_.checkpoints());
  write_atomically(paths_.config(), std::string(kConfigHeading) + settings);
  make_folders(paths_.checkpoints());
  check_writable(paths_.latest());
  log.attach(paths_.log());
  metrics_.emplace(paths_.metrics(), paths_.tensorboard(), step, owes_validation);
  alarm.set_witness([paths = paths_, access = access_](ExitStatus status, const std::string& message) {
    // The mutex is never unlocked: the failure must be the last thing written, and what a GPU holds after NCCL is
    // aborted must not be saved.
    [[maybe_unused]] const bool is_quiet = access->writing.try_lock_for(std::chrono::seconds(2));
    access->lock.check_held();
    record_failure(paths, status, message, /*overrules=*/true);
    access->lock.release();
  });
}

void RunFolder::fall_back_to(const Path& sound) {
  if (exists(paths_.latest())) link_or_copy(paths_.latest(), Path(paths_.latest()).replace_extension(".damaged"));
  link_or_copy(sound, paths_.latest());
}

Json RunFolder::summary() const { return read_summary(paths_); }

void RunFolder::adopt_best(const Path& file) { link_or_copy(std::filesystem::canonical(file), paths_.best()); }

void RunFolder::keep_best_by(const std::string& metric) {
  if (exists(paths_.best()))
    link_or_copy(paths_.best(), paths_.checkpoints() / fmt::format("best-by-{}.safetensors", metric));
}

// The file begins with a hash of the identity and the bytes, so damage and a wrong identity look alike.
void RunFolder::keep_validation(uint64_t identity, const std::string& bytes) {
  const std::scoped_lock lock(access_->writing);
  access_->lock.check_held();
  write_atomically(paths_.unfinished_validation(), to_hex(hash_text(bytes, identity)) + bytes);
}

std::string RunFolder::kept_validation(uint64_t identity) const {
  const std::string file = exists(paths_.unfinished_validation()) ? read_file(paths_.unfinished_validation()) : "";
  const std::string bytes = file.substr(std::min(file.size(), to_hex(0).size()));
  return file.starts_with(to_hex(hash_text(bytes, identity))) ? bytes : "";
}

void RunFolder::write_summary(const Json& summary) const {
  const std::scoped_lock lock(access_->writing);
  access_->lock.check_held();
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

  const std::scoped_lock lock(access_->writing);
  access_->lock.check_held();
  try {
    metrics_.value().sync();
    checkpoint.write(names.front());
    for (size_t i = 1; i < names.size(); ++i) link_or_copy(names.front(), names[i]);
  } catch (const std::runtime_error& error) {
    fail("the checkpoint of step {} is not saved: {}. {}", checkpoint.state.step, error.what(),
         exists(paths_.latest())
             ? paths_.latest().string() + " is intact, and the run resumes from it once the cause is fixed"
             : "Fix the cause, and run the same command again");
  }
  if (!checkpoint.state.owes_validation) remove(paths_.unfinished_validation());
  if (keep > 1) prune(checkpoint.state.step, keep);
}

// Files from later steps are there only if the user went back; they must not crowd out the new ones.
void RunFolder::prune(int64_t step, int64_t keep) const {
  std::map<int64_t, Path> by_step = numbered("step");
  by_step.erase(by_step.upper_bound(step), by_step.end());
  for (; std::ssize(by_step) > keep; by_step.erase(by_step.begin())) remove(by_step.begin()->second);
}

}  // namespace lockstep
