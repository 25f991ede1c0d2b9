#include "app/run_folders.h"

#include <fmt/ranges.h>

#include <set>

#include "lib/data/naming.h"
#include "lib/train/checkpoint/run_folder.h"

namespace lockstep {
namespace {

Path best_checkpoint(const RunPaths& run, Log& log) {
  if (exists(run.summary())) {
    const Json summary = parse_json_or_null(read_file(run.summary()));
    if (summary.is_object() && summary.value("status", "finished") != "finished")
      log.warn("{} has not finished; its status is {}", run.folder.string(), to_text(summary["status"]));
  }
  if (exists(run.best())) return run.best();
  if (!exists(run.latest()))
    bad_input("--ckpt {} is a folder, but holds neither a run with a checkpoint nor folds", run.folder.string());
  log.warn("{} has no best checkpoint, so its latest is taken", run.folder.string());
  return run.latest();
}

void require_distinct_folds(const std::vector<Path>& runs, const Path& given) {
  std::set<std::vector<std::string>> folds;
  for (const Path& run : runs) {
    const Path file = RunPaths{run}.config();
    const std::vector<std::string> fold = parse_config(read_file(file), file)["data.fold"].items;
    if (fold.empty() || !folds.insert(fold).second) {
      bad_input(
          "--ckpt {} holds {} runs, but they are not the folds of one cross-validation; name one, such as {}, or "
          "repeat "
          "--ckpt to average several",
          given.string(), runs.size(), runs.front().string());
    }
  }
}

}  // namespace

std::vector<Path> find_runs(const Path& folder) {
  std::vector<Path> runs;
  for (const auto& entry : list_folder(folder)) {
    if (exists(RunPaths{entry.path()}.summary())) runs.push_back(entry.path());
  }
  return runs.empty() || exists(RunPaths{folder}.summary()) ? std::vector{folder} : runs;
}

std::vector<Path> find_checkpoints(const Path& given, Log& log) {
  if (!is_directory(given)) return {given};
  const Path folder = (given / "").parent_path();
  std::vector<Path> runs = find_runs(folder.filename() == RunPaths().checkpoints() &&
                                             !exists(RunPaths{folder}.summary()) && folder.has_parent_path()
                                         ? folder.parent_path()
                                         : folder);
  if (runs.size() > 1) require_distinct_folds(runs, given);
  for (Path& run : runs) run = best_checkpoint({run}, log);
  log.info("--ckpt {} stands for {}", given.string(),
           fmt::join(std::vector<std::string>(runs.begin(), runs.end()), ", "));
  return runs;
}

}  // namespace lockstep
