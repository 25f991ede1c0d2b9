#include <unistd.h>

#include "app/trained_model.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/formats/raster.h"
#include "lib/report/page.h"
#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/splits.h"

namespace lockstep {
namespace {

/// The folder itself if it is a run, and otherwise the runs directly in it, such as the folds of a cross-validation.
std::vector<Path> find_runs(const Path& folder) {
  std::vector<Path> runs;
  for (const auto& entry : list_folder(folder)) {
    if (exists(RunPaths{entry.path()}.summary())) runs.push_back(entry.path());
  }
  return runs.empty() || exists(RunPaths{folder}.summary()) ? std::vector{folder} : runs;
}

/// Draws the best checkpoint's predictions for the first validation samples.
void add_pictures(RunRecord& run, const RunPaths& paths, int64_t count, std::vector<std::string> assignments,
                  const Context& context) try {
  assignments.emplace_back("train.device=cpu");
  const TrainedModel trained({.flags = {{"ckpt", exists(paths.best()) ? paths.best() : paths.latest()}}}, assignments,
                             context);
  pack_sources(*trained.job, Wanted::validation, context.world, context.log);
  const auto split = open_validation_split(*trained.job, context.world.comm);
  if (!split) bad_input("data.path={} is missing, or has no validation split", trained.job->data.path);
  trained.loops[0]->check(*split);
  for (int64_t index = 0; index < std::min(count, split->size()); ++index) {
    const auto [images, caption] = trained.loops[0]->illustrate(*split, validation_draws(split->size(), 1, index)[0]);
    if (images.empty()) return;
    RunRecord::Picture& picture = run.pictures.emplace_back(RunRecord::Picture{.caption = caption});
    for (const Image& image : images) picture.pngs.push_back(encode_png(image));
  }
} catch (const InputError& error) {  // The data may be on another machine.
  run.why_no_pictures = error.what();
  context.log.warn("no pictures of {}: {}", run.name, error.what());
}

ExitStatus run_report(const Arguments& arguments, const Context& context) {
  if (context.world.comm.size() > 1) bad_input("trainer report takes one rank; run it without a launcher");
  const Path output = arguments.get("output").value_or("report.html");
  if (to_lower(output.extension().string()) != ".html") bad_input("-o {} must end in .html", output.string());
  check_writable(output);
  const int64_t pictures = parse_integer(arguments.get("pictures").value_or("6")).value_or(-1);
  if (pictures < 0) bad_input("--pictures is '{}', but must be a whole number", arguments.require("pictures"));

  const auto [paths, assignments] = separate_paths_and_settings(arguments.words);
  std::vector<RunRecord> runs;
  std::vector<Scaling> scalings;
  for (const Path& path : paths) {
    if (is_directory(path)) {
      std::ranges::transform(find_runs(path), std::back_inserter(runs), RunRecord::read);
    } else {
      std::ranges::move(Scaling::read(path), std::back_inserter(scalings));
    }
  }
  if (runs.empty() && scalings.empty()) bad_input("trainer report needs a run folder or a file of benchmark results");
  for (RunRecord& run : runs) {
    if (pictures > 0) add_pictures(run, {run.name}, pictures, assignments, context);
  }
  write_atomically(output, make_page(runs, scalings));
  context.log.info("wrote {}, with {}", output.string(), format_count(std::ssize(runs), "run"));
  return ExitStatus::finished;
}

}  // namespace

Command report_command() {
  return {"report",
          "Write one HTML page of runs and benchmark results",
          "RUN... [RESULTS.json ...] [-o FILE] [KEY=VALUE ...]",
          "A RUN may also be a folder of runs, and the metrics of cross-validation folds are pooled.\n"
          "If the data has moved since training, add data.path=DATA.\n"
          "Example: trainer report runs/fashion runs/longer results.json -o report.html",
          {{"output", "FILE", "The HTML file to write (default: report.html)", 'o'},
           {"pictures", "N", "The number of predictions to draw for each run (default: 6)"}},
          run_report};
}

}  // namespace lockstep
