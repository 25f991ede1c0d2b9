#include <unistd.h>

#include "app/run_folders.h"
#include "app/trained_model.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/data/readable_names.h"
#include "lib/formats/raster.h"
#include "lib/report/page.h"
#include "lib/report/ranking.h"
#include "lib/report/suite_page.h"
#include "lib/train/checkpoint/run_folder.h"
#include "lib/train/splits.h"

namespace lockstep {
namespace {

/// The worst validation samples, or the first ones for a run that has not recorded them.
std::vector<int64_t> samples_to_draw(const RunRecord& run, const Reader& split, int64_t count) {
  std::vector<int64_t> indices;
  const Json worst = run.shown_scores().value("worst", Json::array());
  if (!worst.empty() && run.validation_data != split.content_hash())
    bad_input("{} is not the data that the run was validated on", split.name());
  for (const Json& sample : worst) indices.push_back(sample.at("index"));
  for (int64_t index = 0; index < split.size() && std::ssize(indices) < count; ++index) {
    if (std::ranges::count(indices, index) == 0) indices.push_back(index);
  }
  indices.resize(std::min<size_t>(indices.size(), count));
  return indices;
}

/// Returns the settings that make the captions use the names too.
std::vector<std::string> rename_classes(RunRecord& run, const Path& file) {
  const Json ids = run.scores.value("class_names", run.summary.value("class_names", Json::array()));
  const size_t count = run.shown_scores().value("class_count", Json::array()).size();
  run.summary["readable_class_names"] = read_readable_names(file, Json{{"class_names", ids}, {"classes", count}});
  if (run.settings.contains("predict.classes")) return {"predict.classes=" + file.string()};
  return {};
}

/// Draws the best checkpoint's predictions for its worst validation samples.
void add_pictures(RunRecord& run, const RunPaths& paths, int64_t count, std::vector<std::string> assignments,
                  const Context& context) try {
  assignments.emplace_back("train.device=cpu");
  const TrainedModel trained({.flags = {{"ckpt", exists(paths.best()) ? paths.best() : paths.latest()}}}, assignments,
                             context);
  pack_sources(*trained.job, Wanted::validation, context.world, context.log);
  const auto split = open_validation_split(*trained.job, context.world.comm);
  if (!split) bad_input("data.path={} is missing, or has no validation split", trained.job->data.path);
  trained.loops[0]->check(*split);
  for (const int64_t index : samples_to_draw(run, *split, count)) {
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
  std::vector<SuiteResult> suites;
  for (const Path& path : paths) {
    if (is_directory(path)) {
      for (const Path& run : find_runs(path)) {
        if (std::ranges::none_of(runs, [&](const RunRecord& known) { return equivalent(run, known.name); }))
          runs.push_back(RunRecord::read(run));
      }
    } else if (exists(path) && SuiteResult::is_in(parse_json_or_null(read_file(path)))) {
      suites.push_back(SuiteResult::parse(read_json(path), path));
    } else {
      if (exists(path) && parse_json_or_null(read_file(path)).is_null())
        bad_input("{} is neither a run's folder nor a JSON file of results from trainer bench", path.string());
      std::ranges::move(Scaling::read(path), std::back_inserter(scalings));
    }
  }
  if (!suites.empty()) {
    if (suites.size() < paths.size())
      bad_input("a result of trainer bench suite gets a page of its own; report the other paths in a second command");
    write_atomically(output, make_suite_page(suites));
    context.log.info("wrote {}, the acceptance report", output.string());
    return ExitStatus::finished;
  }
  if (runs.empty() && scalings.empty()) bad_input("trainer report needs a run folder or a file of benchmark results");
  for (RunRecord& run : runs) {
    std::vector<std::string> settings = assignments;
    if (const auto names = arguments.get("names"))
      std::ranges::copy(rename_classes(run, *names), std::back_inserter(settings));
    if (pictures > 0) add_pictures(run, {run.name}, pictures, settings, context);
  }
  std::vector<RunRecord> contestants = RunRecord::pool_folds(runs);
  contestants.insert(contestants.end(), runs.begin(), runs.end());
  for (const std::string& verdict : ranking_verdicts(contestants)) context.log.info("{}", verdict);
  write_atomically(output, make_page(runs, scalings));
  context.log.info("wrote {}, with {}", output.string(), format_count(std::ssize(runs), "run"));
  return ExitStatus::finished;
}

}  // namespace

Command report_command() {
  return {"report",
          "Write one HTML page that ranks runs and shows their mistakes, with benchmark results",
          "RUN... [RESULTS.json ...] [-o FILE] [KEY=VALUE ...]",
          "A RUN may also be a folder of runs, and the metrics of cross-validation folds are pooled.\n"
          "If the data has moved since training, add data.path=DATA.\n"
          "Example: trainer report runs/fashion runs/longer results.json -o report.html",
          {{"output", "FILE", "The HTML file to write (default: report.html)", 'o'},
           {"pictures", "N", "The number of worst samples to draw for each run (default: 6)"},
           {"names", "FILE", "Readable names of the classes, as for trainer pack"}},
          run_report};
}

}  // namespace lockstep
