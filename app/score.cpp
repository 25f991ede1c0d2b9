#include <fmt/ranges.h>

#include "app/command.h"
#include "lib/core/text.h"
#include "lib/data/notice_log.h"
#include "lib/data/readable_names.h"
#include "lib/family/score_details.h"
#include "lib/report/metrics_log.h"
#include "lib/report/score_text.h"

namespace lockstep {
namespace {

std::vector<Flag> own_flags() {
  return {{"json", "FILE", "Also write the metrics, by class and by case, to this JSON file"},
          {"family", "NAME", "The family, if the files' kind does not tell it"},
          {"names", "FILE", "Readable names of the classes, as for trainer pack"}};
}

/// Whether trainer predict writes a file of this name beside the predictions themselves.
bool is_by_product(const Path& file) {
  const std::string name = file.filename();
  return name.ends_with(".overlay.png") || file.stem().extension() == ".probabilities" || name.starts_with("skipped.");
}

/// The family that accepts the most files, and those files.
std::pair<const FamilyEntry*, std::vector<NamedFile>> choose_family(const Path& predictions, const Arguments& arguments,
                                                                    Families families) {
  const std::vector<NamedFile> all = find_files(predictions, [](const Path& file) { return !is_by_product(file); });
  const bool is_alone = !is_directory(predictions);
  std::pair<const FamilyEntry*, std::vector<NamedFile>> chosen;
  std::vector<std::string> names;
  for (const FamilyEntry& family : families) {
    if (family.scorer.score) names.push_back(family.name);
    if (!family.scorer.score || arguments.get("family").value_or(family.name) != family.name) continue;
    std::vector<NamedFile> own = all;
    std::erase_if(own, [&](const NamedFile& file) { return !family.scorer.is_prediction(file.path, is_alone); });
    if (chosen.first == nullptr || std::pair(own.size(), family.scorer.precedence) >
                                       std::pair(chosen.second.size(), chosen.first->scorer.precedence))
      chosen = {&family, own};
  }
  if (chosen.first == nullptr)
    bad_input("--family is '{}', but must be one of {}", arguments.get("family").value_or(""), fmt::join(names, ", "));
  if (chosen.second.empty()) {
    bad_input(
        "{} holds no predictions{}; expected a table of classes, or a folder of masks, NIfTI files, point clouds, "
        "netCDF or HDF5 fields, or "
        "JSON or CSV files as trainer predict writes them",
        predictions.string(), arguments.has("family") ? " for " + chosen.first->name : "");
  }
  return chosen;
}

ExitStatus run_score(const Arguments& arguments, const Context& context) {
  if (arguments.words.size() != 2) bad_input("trainer score needs PREDICTIONS and LABELS; --help shows an example");
  if (!context.world.comm.is_root()) return ExitStatus::finished;
  const auto json = arguments.get("json");
  if (json) check_json_output(*json);
  for (const std::string& path : arguments.words) {
    if (!exists(Path(path))) bad_input("{} does not exist", path);
  }
  auto [family, files] = choose_family(arguments.words[0], arguments, context.families);
  ScoreRequest request{arguments.words[0], arguments.words[1], std::move(files),
                       arguments.flags,    context.log,        context.world.cores()};
  for (const Flag& flag : own_flags()) request.options.erase(flag.name);
  for (const auto& [name, value] : request.options) {
    if (!family->scorer.flags.contains(name))
      bad_input("--{} does not apply to predictions for {}", name, family->name);
  }

  Json scores = family->scorer.score(request);
  scores["predictions_without_label"] = request.unpaired[0];
  scores["labels_without_prediction"] = request.unpaired[1];
  if (const auto names = arguments.get("names"))
    scores["class_names"] =
        read_readable_names(*names, Json{{"class_names", scores.value("class_names", Json::array())}});
  log_notices(context.log);
  context.log.info("{} against {}, {} for {}: {}", arguments.words[0], arguments.words[1],
                   format_count(scores["samples"], "sample"), family->name, format_scores(scores));
  for (const std::string& detail : format_details(scores, Json::object())) context.log.info("  {}", detail);
  scores = with_details_on_top(std::move(scores));
  for (const std::string& line : format_class_table(scores)) context.log.info("  {}", line);
  if (json) write_json(*json, scores);
  return ExitStatus::finished;
}

}  // namespace

Command score_command(Families families) {
  std::vector<Flag> flags = own_flags();
  for (const FamilyEntry& family : families) {
    for (const auto& [name, help] : family.scorer.flags) {
      if (std::ranges::count(flags, name, &Flag::name) == 0) flags.push_back({name, "VALUE", help});
    }
  }
  return {"score",
          "Score files of predictions, from trainer predict or another program, against files of labels",
          "PREDICTIONS LABELS [--json FILE]",
          "The family and the classes follow from the files, and predictions are paired with labels by name.\n"
          "For classification, LABELS is a folder of class folders, or a list of images and their classes.\n"
          "Example: trainer score predictions.csv photos/val --json scores.json",
          flags,
          run_score};
}

}  // namespace lockstep
