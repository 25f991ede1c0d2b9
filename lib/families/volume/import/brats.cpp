#include <algorithm>

#include "lib/core/error.h"
#include "lib/data/naming.h"
#include "lib/families/volume/import/cases.h"

namespace lockstep::volume {
namespace {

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
  const Plan plan{{{"FLAIR"}, {"T1"}, {"T1ce"}, {"T2"}},
                  {.values = {0, 1, 2, enhancing},
                   .names = {"background", "necrosis", "oedema", "enhancing"},
                   .regions = fmt::format("WT=1,2,{0} TC=1,{0} ET={0}", enhancing),
                   .region_order = {2, 1, enhancing}}};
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
  return {"brats", "a folder with the cases of BraTS 2021, 2023 or 2024, at any depth", case_flags(), list};
}

}  // namespace lockstep::volume
