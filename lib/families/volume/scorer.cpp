#include "lib/families/volume/scorer.h"

#include <ATen/ATen.h>

#include <numeric>
#include <set>

#include "lib/core/text.h"
#include "lib/families/volume/arrays.h"
#include "lib/families/volume/metrics.h"
#include "lib/families/volume/scan.h"
#include "lib/formats/line_reader.h"

namespace lockstep::volume {
namespace {

Labels labels_of(std::vector<int64_t> values) {
  Labels labels{std::move(values)};
  for (const int64_t value : labels.values) labels.names.push_back(std::to_string(value));
  return labels;
}

Labels all_labels() {
  std::vector<int64_t> values(kIgnored);
  std::iota(values.begin(), values.end(), 0);
  return labels_of(values);
}

/// The labels that occur in the counts of all_labels(), with the background.
Labels labels_in(const at::Tensor& label_pairs) {
  const at::Tensor counts = label_pairs.sum(0) + label_pairs.sum(1);
  counts[0] = 1;
  const at::Tensor values = counts.nonzero().flatten().contiguous();
  return labels_of({span_of<const int64_t>(values).begin(), span_of<const int64_t>(values).end()});
}

Targets targets_for(const ScoreRequest& request, const Labels& labels) {
  TargetSettings settings{request.option("regions").value_or("")};
  if (settings.regions.empty()) return {settings, labels};
  return Targets::for_scoring(settings.regions, all_labels(), "--regions");
}

struct ScoredCase {
  at::Tensor label_pairs;
  std::vector<std::string> names;  // Of the columns of `scores`.
  at::Tensor scores;
};

ScoredCase score_pair(const FilePair& pair, const ScoreRequest& request, const Plan& plan) {
  const Scan scan = read_scan({pair.name, {pair.prediction}, pair.label}, plan);
  const at::Tensor rounded = scan.image[0].round();
  if (rounded.min().item<double>() < 0 || rounded.max().item<double>() >= kIgnored ||
      (scan.image[0] - rounded).abs_().max().item<double>() > 1e-3)
    bad_input("{} has values other than the labels 0 to {}; is it an image, or a map of probabilities?",
              pair.prediction.string(), kIgnored - 1);
  const at::Tensor predicted = rounded.to(at::kChar);
  const at::Tensor label_pairs = count_label_pairs(predicted, scan.labels, plan.labels.values);
  const Targets targets = targets_for(request, labels_in(label_pairs));
  return {label_pairs, targets.scored_names(), score_case(predicted, scan.labels, targets, scan.spacing)};
}

/// A BraTS case has its images and its labels in one folder.
std::vector<NamedFile> find_labels(const Path& folder) {
  std::vector<NamedFile> files = find_files(folder, [](const Path& file) { return !nifti_extension(file).empty(); });
  std::erase_if(files, [](const NamedFile& file) {
    return std::ranges::any_of(kBratsNamings, [&](const BratsNaming& naming) {
      const auto found = brats_case(file.path, naming);
      return found && found->labels != file.path && exists(found->labels);
    });
  });
  return files;
}

Json score(const ScoreRequest& request) {
  Plan plan{.channels = {{"prediction"}}, .labels = all_labels(), .is_in_ras = true};
  if (const auto text = request.option("ignore")) {
    plan.labels.ignored = parse_integer(*text).value_or(-1);
    if (plan.labels.ignored < 1) bad_input("--ignore is '{}', but for volumes must be one label above 0", *text);
  }
  const std::vector<FilePair> pairs = pair_with_labels(request, find_labels(request.labels));
  std::vector<ScoredCase> cases(pairs.size());
  ScoreRequest few_threads = request;  // Each holds a few copies of a scan.
  few_threads.threads = std::min(request.threads, 8);
  for_each_pair(few_threads, pairs.size(), [&](size_t i) { cases[i] = score_pair(pairs[i], request, plan); });

  const at::Tensor label_pairs = at::zeros_like(cases.front().label_pairs);
  for (const ScoredCase& each : cases) label_pairs.add_(each.label_pairs);
  const Labels labels = labels_in(label_pairs);
  const Targets targets = targets_for(request, labels);
  const std::vector<std::string> names = targets.scored_names();
  if (names.empty()) bad_input("the predictions and the labels have nothing but background");
  const at::Tensor table = at::full({std::ssize(cases), 2, targets.scored()}, NAN, at::kDouble);
  std::vector<std::string> case_names;
  for (int64_t i = 0; i < std::ssize(cases); ++i) {
    case_names.push_back(pairs[i].name);
    for (int64_t column = 0; const std::string& name : cases[i].names)
      table[i].select(1, std::ranges::find(names, name) - names.begin()).copy_(cases[i].scores.select(1, column++));
  }
  Json scores = {{"samples", pairs.size()}, {"class_names", names}};
  scores.update(summarise_cases(table, case_names));
  const at::Tensor occurring = at::tensor(labels.values);
  name_worst(scores[kScoreDetails] = describe_cases(
                 table, label_pairs.index_select(0, occurring).index_select(1, occurring), targets, labels),
             pairs);
  return scores;
}

}  // namespace

FileScorer file_scorer() {
  return {[](const Path& file, bool /*is_alone*/) { return !nifti_extension(file).empty(); },
          /*precedence=*/3,
          {{"regions", "For volumes, sets of labels to score instead of each label, such as 'WT=1,2,3 TC=2,3 ET=3'"},
           {"ignore", "The label of voxels to leave out"}},
          score};
}

}  // namespace lockstep::volume
