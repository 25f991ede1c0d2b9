#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/families/volume/import/cases.h"
#include "lib/formats/line_reader.h"

namespace lockstep::volume {
namespace {

/// The channels in the order of --channels. A split that is added takes the order of the split train.
std::vector<Channel> choose_channels(const ImportRequest& request) {
  std::vector<Channel> usual{{"FLAIR"}, {"T1"}, {"T1ce"}, {"T2"}};
  std::vector<std::string> names;
  const auto given = request.option("channels");
  if (given) {
    names = split_fields(*given, ',');
  } else if (request.packed_train && request.as_one_split && request.packed_train->family == kFamilyName) {
    for (const Channel& channel : Plan::from_json(request.packed_train->attributes).channels)
      names.push_back(channel.name);
  }
  std::vector<Channel> chosen;
  for (const std::string& name : names) {
    std::ranges::copy_if(usual, std::back_inserter(chosen),
                         [&](const Channel& channel) { return to_lower(channel.name) == to_lower(trim(name)); });
  }
  if (names.size() == usual.size() && std::ranges::is_permutation(chosen, usual, {}, &Channel::name, &Channel::name))
    return chosen;
  if (given) bad_input("--channels is '{}', but must list FLAIR, T1, T1ce and T2, each once", *given);
  return usual;
}

Splits list(const ImportRequest& request) {
  const Path& root = request.source;
  std::map<int, std::map<Path, CaseFiles>> by_year;
  for (const Path& name : is_directory(root) ? list_files(root) : std::vector<Path>()) {
    if (nifti_extension(name).empty() || name.filename().native().starts_with('_')) continue;
    for (const BratsNaming& naming : kBratsNamings) {
      if (const auto files = brats_case(root / name, naming)) by_year[naming.year].emplace(files->labels, *files);
    }
  }
  if (by_year.empty())
    bad_input("{} has no case of BraTS: expected files such as NAME_flair.nii.gz or NAME-t2f.nii.gz", root.string());
  if (by_year.size() > 1) {
    bad_input(
        "{} has cases of BraTS 2021, such as {}, and of 2023, such as {}, whose labels differ; pack them separately",
        root.string(), by_year.begin()->second.begin()->second.name, by_year.rbegin()->second.begin()->second.name);
  }
  const int64_t enhancing = by_year.contains(2021) ? 4 : 3;
  std::vector<CaseFiles> cases;
  // The challenge's own validation cases come in a folder of their own, without labels.
  const auto set_of = [](const Path& labels) { return labels.parent_path().parent_path(); };
  std::map<Path, bool> has_labels;
  for (const auto& [labels, files] : by_year.begin()->second) has_labels[set_of(labels)] |= exists(labels);
  const bool any_has_labels = std::ranges::any_of(has_labels, [](const auto& set) { return set.second; });
  for (const auto& [labels, files] : by_year.begin()->second) {
    if (has_labels[set_of(labels)] || !any_has_labels) cases.push_back(files);
  }
  for (const auto& [folder, is_labelled] : has_labels) {
    if (any_has_labels && !is_labelled)
      request.log.warn("left out the cases in {}, none of which has labels", folder.string());
  }
  const Plan plan{choose_channels(request),
                  {.values = {0, 1, 2, enhancing},
                   .names = {"background", "necrosis", "oedema", "enhancing"},
                   .regions = fmt::format("WT=1,2,{0} TC=1,{0} ET={0}", enhancing),
                   .region_order = {2, 1, enhancing}}};
  for (CaseFiles& files : cases) files.images = case_of(files.images[0], plan.channels).images;
  ListedCases listed{.train = std::move(cases), .plan = plan, .splits_files = {root / "splits_final.json"}};
  // The sets after treatment, from 2024 on, are named as in 2023 and add the resection cavity.
  if (by_year.contains(2023)) {
    listed.fewer_labels = plan.labels;
    listed.plan.labels.values.push_back(4);
    listed.plan.labels.names.emplace_back("cavity");
    listed.plan.labels.regions += " RC=4";
    listed.plan.labels.region_order.push_back(4);
  }
  return pack_cases(std::move(listed), request);
}

}  // namespace

Importer brats_importer() {
  std::map<std::string, std::string> flags = case_flags();
  flags["channels"] = "Order of the four channels, separated by commas (default: FLAIR,T1,T1ce,T2)";
  return {"brats", "a folder with the cases of BraTS 2021, 2023 or 2024, at any depth", flags, list};
}

}  // namespace lockstep::volume
