#include "lib/families/classification/score/scorer.h"

#include <ATen/ATen.h>

#include <set>

#include "data_hdf5/shard_reader.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/families/classification/import/list_file.h"
#include "lib/families/classification/import/naming.h"
#include "lib/families/classification/metrics.h"
#include "lib/families/classification/score/predicted_classes.h"
#include "lib/formats/raster.h"

namespace lockstep::classification {
namespace {

using Texts = std::vector<std::string>;

struct Labels {
  Texts images;
  Texts classes;  // Of each image.
};

Labels read_packed_labels(const Path& folder) {
  const ShardReader split(folder, Manifest::parse(read_file(folder / kManifestName), folder / kManifestName));
  if (split.description().family != kFamilyName)
    bad_input("{} holds {} data, but the predictions are classes", folder.string(), split.description().family);
  const Texts names = Classes::of(split.description()).names;
  Labels labels;
  for (int64_t index = 0; index < split.size(); ++index) {
    const int64_t label = split.open(index)->read("label").integer();
    labels.images.push_back(name_of_sample(split, index));
    labels.classes.push_back(label < std::ssize(names) ? names[label] : std::to_string(label));
  }
  return labels;
}

Labels read_labels(const ScoreRequest& request) {
  Labels labels;
  if (exists(request.labels / kManifestName)) return read_packed_labels(request.labels);
  if (!is_directory(request.labels)) {
    for (const ListFile::Entry& entry : ListFile::read(request.labels, request.option("columns")).entries) {
      labels.images.push_back(entry.image);
      labels.classes.push_back(composed(entry.label));
    }
    return labels;
  }
  for (const auto& [path, name] : find_files(request.labels, is_named_like_an_image)) {
    const size_t slash = name.find('/');
    if (slash == std::string::npos) continue;
    labels.images.push_back(name);
    labels.classes.push_back(composed(name.substr(0, slash)));
  }
  if (labels.images.empty())
    bad_input("{} has no images in class folders, such as CLASS/1.jpg", request.labels.string());
  if (std::ranges::all_of(labels.classes, [](const std::string& name) { return split_named(name).has_value(); }))
    bad_input("{0} holds splits, not class folders; name one, such as {0}/{1}", request.labels.string(),
              labels.classes.back());
  return labels;
}

bool is_number(const std::string& text) { return parse_integer(text).has_value(); }

/// Gives a text the labels' spelling if it differs from exactly one of them only in letter case or in leading zeros.
void respell(Texts& texts, const std::set<std::string>& of_labels) {
  const auto key_of = [](const std::string& text) {
    return is_number(text) ? std::to_string(parse_integer(text).value()) : to_lower(text);
  };
  std::multimap<std::string, std::string> by_key;
  for (const std::string& label : of_labels) by_key.emplace(key_of(label), label);
  for (std::string& text : texts) {
    if (!of_labels.contains(text) && by_key.count(key_of(text)) == 1) text = by_key.find(key_of(text))->second;
  }
}

/// Such classes are normal if the labels lack some classes, but also show that the two sides count differently.
void warn_of_foreign_classes(const Texts& texts, const PredictedClasses& predicted,
                             const std::set<std::string>& of_labels, Log& log) {
  std::map<std::string, int64_t> counts;
  int64_t total = 0;
  for (const PredictedClasses::Entry& entry : predicted.entries) {
    if (of_labels.contains(texts[entry.ranked[0]])) continue;
    ++counts[texts[entry.ranked[0]]];
    ++total;
  }
  if (total == 0) return;
  log.warn(
      "no label has the class of {}, such as '{}'; if the predictions number the classes from 0 and the labels name "
      "them, list the names in order in a file for --classes",
      format_count(total, "prediction"),
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first);
}

/// Returns each predicted class as the labels would write it. One side may have names and the other numbers.
Texts in_terms_of_labels(const PredictedClasses& predicted, const std::set<std::string>& of_labels,
                         const ScoreRequest& request) {
  using Class = PredictedClasses::Class;
  Texts texts(predicted.classes.size());
  std::ranges::transform(predicted.classes, texts.begin(), &Class::text);
  respell(texts, of_labels);
  if (std::ranges::any_of(texts, [&](const std::string& text) { return of_labels.contains(text); })) return texts;

  const bool labels_are_numbers = std::ranges::all_of(of_labels, is_number);
  if (labels_are_numbers && std::ranges::all_of(texts, is_number)) return texts;
  const Texts sorted(of_labels.begin(), of_labels.end());
  const auto has_usable_number = [&](const Class& each) {
    return labels_are_numbers ? each.number.has_value()
                              : is_number(each.text) && each.number >= 0 && each.number < std::ssize(sorted);
  };
  if (!std::ranges::all_of(predicted.classes, has_usable_number)) {
    bad_input(
        "the predictions have classes such as '{}', and the labels such as '{}', but none in common; if one side has "
        "class numbers, list the names in their order in a file for --classes",
        texts.front(), sorted.front());
  }
  if (labels_are_numbers) {
    request.log.info("the labels are taken as the numbers of the predictions' classes, counted from 0");
  } else {
    request.log.warn(
        "the predictions are class numbers, which are taken to count the labels' {} names in sorted order, as "
        "torchvision does; for another order, list the names in a file for --classes",
        sorted.size());
  }
  std::ranges::transform(predicted.classes, texts.begin(), [&](const Class& each) {
    return labels_are_numbers ? std::to_string(each.number.value()) : sorted[each.number.value()];
  });
  return texts;
}

/// Numbers the classes in order of first appearance.
struct Numbering {
  int64_t operator()(const std::string& text) {
    const auto [place, is_new] = numbers.emplace(text, names.size());
    if (is_new) names.push_back(text);
    return place->second;
  }

  std::map<std::string, int64_t> numbers;
  Texts names;
};

/// As trainer pack numbers them: the names of folders are sorted as text, and the numbers in a list by value.
Texts in_packing_order(Texts texts, bool are_folders) {
  std::ranges::sort(texts);
  if (!are_folders && std::ranges::all_of(texts, is_number)) std::ranges::stable_sort(texts, {}, parse_integer);
  return texts;
}

Json score(const ScoreRequest& request) {
  PredictedClasses predicted = PredictedClasses::read(request);
  Labels labels = read_labels(request);
  const Texts given = request.option("classes") ? read_class_names(request.option("classes").value()) : Texts();
  const std::set<std::string> are_given(given.begin(), given.end());
  const auto settle = [&](std::string& text) {
    const int64_t number = parse_integer(text).value_or(-1);
    if (number >= 0 && number < std::ssize(given) && !are_given.contains(text)) text = given[number];
  };
  std::ranges::for_each(labels.classes, settle);
  // If the names are 1, 2 and 3, a predicted 0 shows that all predictions are numbers, though some look like names.
  const bool are_numbers = std::ranges::all_of(predicted.classes, [&](const PredictedClasses::Class& each) {
    return is_number(each.text) && parse_integer(each.text) >= 0 && parse_integer(each.text) < std::ssize(given);
  });
  const bool are_names =
      std::ranges::all_of(predicted.classes, [&](const auto& each) { return are_given.contains(each.text); });
  for (PredictedClasses::Class& each : predicted.classes) {
    if (are_numbers && !are_names) each.text = given[parse_integer(each.text).value()];
  }

  Texts images(predicted.entries.size());
  std::ranges::transform(predicted.entries, images.begin(), &PredictedClasses::Entry::image);
  const std::vector<NamePair> pairs = pair_names(images, labels.images, request);
  const std::set<std::string> of_labels(labels.classes.begin(), labels.classes.end());
  const Texts texts = in_terms_of_labels(predicted, of_labels, request);
  warn_of_foreign_classes(texts, predicted, of_labels, request.log);
  Numbering number;
  Texts all = texts;
  all.insert(all.end(), of_labels.begin(), of_labels.end());
  for (const Texts& list :
       {given, predicted.lists_all_classes ? texts : Texts(), in_packing_order(all, is_directory(request.labels))}) {
    for (const std::string& text : list) number(text);
  }

  std::array<std::vector<double>, 3> columns;
  std::map<std::string, Json> cases;
  bool has_top5 = true;
  for (const auto [prediction, label] : pairs) {
    const std::vector<size_t>& ranked = predicted.entries[prediction].ranked;
    const std::string& truth = labels.classes[label];
    columns[0].push_back(static_cast<double>(number(truth)));
    columns[1].push_back(static_cast<double>(number(texts[ranked[0]])));
    columns[2].push_back(std::ranges::any_of(ranked, [&](size_t each) { return texts[each] == truth; }) ? 1 : 0);
    has_top5 = has_top5 && ranked.size() >= std::min<size_t>(5, number.names.size());
    cases[labels.images[label]] = {
        {"class", truth}, {"predicted", texts[ranked[0]]}, {"top1", texts[ranked[0]] == truth ? 1.0 : 0.0}};
  }
  const Answers answers{at::tensor(columns[0]), at::tensor(columns[1]),
                        has_top5 ? at::tensor(columns[2]) : at::Tensor()};
  Json scores = {{"samples", pairs.size()},
                 {"top1", answers.labels.eq(answers.predicted).to(at::kDouble).mean().item<double>()}};
  if (has_top5) scores["top5"] = answers.in_top5.mean().item<double>();
  scores["class_names"] = number.names;
  Json& details = scores[kScoreDetails] = describe_answers(answers, std::ssize(number.names));
  for (Json& sample : details["worst"]) sample["name"] = labels.images[pairs.at(sample["index"]).label];
  details["cases"] = object_of(std::move(cases));
  return scores;
}

}  // namespace

FileScorer file_scorer() {
  return {
      is_prediction_file,
      /*precedence=*/2,
      {{"classes", "A file with the classes in the order of their numbers, as for trainer pack"},
       {"predicted", "The heading of the column with the predicted classes"},
       {"columns", "The columns of the images and of their classes in a list of labels, as in file,species or 1,3"}},
      score};
}

}  // namespace lockstep::classification
