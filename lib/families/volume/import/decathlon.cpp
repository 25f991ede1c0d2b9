// The folders of the Medical Segmentation Decathlon and of nnU-Net, which differ in their dataset.json.

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/naming.h"
#include "lib/families/volume/import/cases.h"

namespace lockstep::volume {
namespace {

std::vector<Channel> read_channels(const Json& dataset) {
  const Json& named = dataset.at(dataset.contains("channel_names") ? "channel_names" : "modality");
  if (!named.is_object() || named.empty())
    bad_input("expected the channels' names by their numbers, but found {}", to_text(named));
  std::vector<Channel> channels(named.size());
  for (size_t i = 0; i < channels.size(); ++i) channels[i].name = named.at(std::to_string(i));
  return channels;
}

int64_t checked_label(const Json& given) {
  const int64_t value = parse_integer(given.is_string() ? given.get<std::string>() : to_text(given)).value_or(-1);
  if (value < 0) bad_input("it has the label {}; expected a whole number of at least 0", to_text(given));
  return value;
}

/// The Decathlon has names by number. nnU-Net has numbers by name, or lists of them, which are regions.
Labels read_labels(const Json& dataset) {
  Labels labels{.region_order = dataset.value("regions_class_order", std::vector<int64_t>())};
  std::map<int64_t, std::string> names{{0, "background"}};
  std::vector<std::string> regions;
  bool has_regions = !labels.region_order.empty();
  for (const auto& [key, entry] : dataset.at("labels").items()) {
    const bool is_by_number = entry.is_string() && parse_integer(key);
    std::string name = is_by_number ? entry.get<std::string>() : key;
    std::vector<int64_t> values;
    for (const Json& value : is_by_number ? Json(key) : entry) values.push_back(checked_label(value));
    if (!is_by_number && name == "ignore" && values.size() == 1) {
      labels.ignored = values[0];
      continue;
    }
    has_regions |= values.size() > 1;
    for (const int64_t value : values) {
      if (values.size() == 1 || !names.contains(value))
        names[value] = values.size() == 1 ? name : fmt::format("label {}", value);
    }
    std::ranges::replace_if(name, [](char letter) { return letter == ' ' || letter == '"'; }, '_');
    if (values != std::vector<int64_t>{0}) regions.push_back(fmt::format("{}={}", name, fmt::join(values, ",")));
  }
  for (const auto& [value, name] : names) {
    labels.values.push_back(value);
    labels.names.push_back(name);
  }
  if (names.size() < 2 || labels.values.back() >= kIgnored || names.contains(labels.ignored))
    bad_input("it has the labels {}; expected one or more from 1 to {}, and a different value for the ignore label",
              labels.values, kIgnored - 1);
  if (has_regions) labels.regions = fmt::format("{}", fmt::join(regions, " "));
  return labels;
}

bool is_hidden(const Path& file) { return file.filename().native().find_first_of("._") == 0; }

std::vector<CaseFiles> listed_cases(const Path& root, const Json& training, size_t channels) {
  std::vector<CaseFiles> cases;
  const auto path_of = [&](const Json& text) {
    return in_any_spelling(root, text.get<std::string>()).lexically_normal();
  };
  for (const Json& entry : training) {
    // MONAI may list a file for each channel. The labels' file then names the case.
    if (const Json& listed = entry.at("image"); listed.is_array()) {
      if (listed.size() != channels && listed.size() != 1)
        bad_input("it has {}, but lists the images {}", format_count(static_cast<int64_t>(channels), "channel"),
                  to_text(listed));
      CaseFiles& files = cases.emplace_back(CaseFiles{.labels = path_of(entry.at("label"))});
      files.name = nifti_stem(files.labels);
      std::ranges::transform(listed, std::back_inserter(files.images), path_of);
      continue;
    }
    const Path image = path_of(entry.at("image"));
    if (is_hidden(image)) continue;
    const std::string name = nifti_stem(image);
    // The first nnU-Net lists cases so too, but has a file for each channel.
    std::vector<Path> images = numbered_channels(image.parent_path(), name, nifti_extension(image), channels);
    if (exists(image) || std::ranges::none_of(images, [](const Path& each) { return exists(each); })) images = {image};
    cases.push_back({name, images, path_of(entry.at("label"))});
  }
  // With a folder for each case, the files of all cases have the same names.
  if (cases.size() > 1 && std::ranges::count(cases, cases.front().name, &CaseFiles::name) == std::ssize(cases)) {
    for (CaseFiles& files : cases) files.name = files.labels.parent_path().filename();
  }
  return cases;
}

/// Collects case names from both the images and the labels, so that either without the other is noticed.
std::vector<CaseFiles> found_cases(const Path& root, const std::string& ending, const std::vector<Channel>& named) {
  const size_t channels = named.size();
  if (nifti_extension("a" + ending).empty()) bad_input("its file_ending is '{}'; expected .nii.gz or .nii", ending);
  std::set<std::string> names;
  for (const char* folder : {"imagesTr", "labelsTr"}) {
    if (!is_directory(root / folder)) bad_input("there is no folder {} beside it", folder);
    for (const auto& entry : list_folder(root / folder)) {
      const Path& file = entry.path();
      if (is_hidden(file) || !file.native().ends_with(ending)) continue;
      const CaseFiles files = folder[0] == 'i' ? case_of(file, named) : CaseFiles{nifti_stem(file)};
      if (folder[0] == 'i' && files.name == nifti_stem(file))
        bad_input("it has {}, but {} is not CASE_0000 to CASE_{:04}",
                  format_count(static_cast<int64_t>(channels), "channel"), file.string(), channels - 1);
      names.insert(composed(files.name));
    }
  }
  std::vector<CaseFiles> cases;
  cases.reserve(names.size());
  for (const std::string& name : names) {
    CaseFiles& files = cases.emplace_back(CaseFiles{name, numbered_channels(root / "imagesTr", name, ending, channels),
                                                    in_any_spelling(root / "labelsTr", name + ending)});
    for (Path& image : files.images) image = in_any_spelling(image.parent_path(), image.filename());
  }
  return cases;
}

/// Returns the entries of the lists under `keys` that have labels.
Json labelled_entries(const Json& dataset, std::initializer_list<const char*> keys) {
  Json entries = Json::array();
  for (const char* key : keys) {
    for (const Json& entry : dataset.value(key, Json::array())) {
      if (entry.contains("label")) entries.push_back(entry);
    }
  }
  return entries;
}

/// Warns of listed cases that are not packed.
void warn_of_left_out(const Json& dataset, const ListedCases& listed, const Path& path, Log& log) {
  if (const size_t tested = labelled_entries(dataset, {"test", "testing"}).size(); tested > 0)
    log.warn(
        "left out {} with labels that {} lists for testing; to add them, list them under training in another "
        "dataset.json, and pack that with --split test",
        format_count(static_cast<int64_t>(tested), "case"), path.string());
  if (const size_t all = dataset.value("validation", Json::array()).size();
      all > labelled_entries(dataset, {"validation"}).size())
    log.warn("left out the cases without labels that {} lists for validation", path.string());
  std::set<Path> packed;
  for (const CaseFiles& files : listed.train) packed.insert(files.labels.lexically_normal());
  const auto repeated =
      std::ranges::count_if(listed.val, [&](const CaseFiles& files) { return !packed.insert(files.labels).second; });
  if (repeated > 0)
    log.warn("{} lists {} for both training and validation", path.string(), format_count(repeated, "case"));
  if (const Json training = dataset.value("training", Json::array()); !training.empty() && training[0].contains("fold"))
    log.warn(
        "the key fold in {} is not used; to keep those folds, write them in the format of nnU-Net's splits_final.json "
        "for --folds",
        path.string());
  if (const Path folder = path.parent_path() / "labelsTr"; is_directory(folder) && !dataset.contains("numTraining")) {
    const auto is_left_out = [&](const auto& entry) {
      return !nifti_extension(entry.path()).empty() && !is_hidden(entry.path()) &&
             !packed.contains(entry.path().lexically_normal());
    };
    if (const auto unlisted = std::ranges::count_if(list_folder(folder), is_left_out); unlisted > 0)
      log.warn("left out {} in {} that {} does not list for training or validation", format_count(unlisted, "file"),
               folder.string(), path.filename().string());
  }
  const Json count = dataset.value("numTraining", Json(listed.train.size()));
  if (count != listed.train.size() && count != listed.train.size() + listed.val.size())
    log.warn("{} has numTraining {}, but there are {}", path.string(), to_text(count),
             format_count(std::ssize(listed.train), "case"));
}

Splits list(const ImportRequest& request) {
  const Path& root = request.source;
  const Path path = root / "dataset.json";
  if (!exists(path))
    bad_input("{} has no dataset.json; expected the folder that holds it, imagesTr and labelsTr", root.string());
  const Json dataset = read_json(path);
  ListedCases listed;
  Plan& plan = listed.plan;
  std::vector<CaseFiles>& cases = listed.train;
  try {
    with_context(path, [&] {
      plan = {read_channels(dataset), read_labels(dataset)};
      cases = dataset.contains("training") ? listed_cases(root, dataset["training"], plan.channels.size())
                                           : found_cases(root, dataset.value("file_ending", ".nii.gz"), plan.channels);
      if (cases.empty()) bad_input("there are no cases to train on");
      listed.val = listed_cases(root, labelled_entries(dataset, {"validation", "val", "valid"}), plan.channels.size());
    });
    warn_of_left_out(dataset, listed, path, request.log);
    if (!listed.val.empty() && !request.as_one_split)
      request.log.info("the cases under validation become the split val, which is used if data.fold is unset");
  } catch (const Json::exception& error) {
    bad_input("{}: expected labels, and channel_names or modality, in the format of nnU-Net or of the Decathlon ({})",
              path.string(), error.what());
  }
  const Path folder = canonical(root);
  const Path preprocessed = folder.parent_path().parent_path() / "nnUNet_preprocessed" / folder.filename();
  listed.splits_files = {root / "splits_final.json", preprocessed / "splits_final.json"};
  return pack_cases(std::move(listed), request);
}

}  // namespace

Importer decathlon_importer() {
  return {"decathlon", "a folder of the Medical Segmentation Decathlon or of nnU-Net, with its dataset.json",
          case_flags(), list};
}

}  // namespace lockstep::volume
