#include "lib/train/held_out.h"

#include <algorithm>
#include <numeric>
#include <regex>
#include <set>

#include "data_hdf5/folds.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/train/sample_classes.h"

namespace lockstep {
namespace {

/// Samples that share data, as the windows of one trajectory do, have the same value in this field.
constexpr const char* kGroup = "group";
bool has_stored_groups(const Reader& split) {
  return std::ranges::count(split.description().fields, kGroup, &Field::name) > 0;
}

/// A number for each sample's group.
std::vector<int64_t> read_groups(const Reader& split, const std::string& group_by, Communicator& comm) try {
  if (group_by.empty() && has_stored_groups(split))
    return read_on_all_ranks(
        split.size(), [&](int64_t index) { return split.open(index)->read(kGroup).integer(); }, comm);
  if (group_by.empty()) {
    std::vector<int64_t> own(split.size());
    std::iota(own.begin(), own.end(), 0);
    return own;
  }
  if (std::ranges::count(split.description().fields, "name", &Field::name) == 0)
    bad_input("data.group_by looks at the samples' names, but those of {} have none", split.name());
  const std::regex expression(group_by);
  const auto group_of = [&](int64_t index) {
    const std::string name = name_of_sample(split, index);
    std::smatch found;
    if (!std::regex_search(name, found, expression))
      bad_input("data.group_by is '{}', which finds no group in the sample name '{}'", group_by, name);
    return static_cast<int64_t>(hash_text(found.str(found.size() > 1 ? 1 : 0)));
  };
  return read_on_all_ranks(split.size(), group_of, comm);
} catch (const std::regex_error& error) {
  bad_input("data.group_by is '{}', which is not a regular expression ({}); an example is 'patient([0-9]+)'", group_by,
            error.what());
}

}  // namespace

std::vector<int64_t> assign_folds(const Reader& split, const DataSettings::HeldOut& settings, Communicator& comm) {
  const std::vector<int64_t> classes =
      has_one_class_per_sample(split.description()) ? read_classes(split, comm) : std::vector<int64_t>(split.size());
  const std::vector<int64_t> groups = read_groups(split, settings.group_by, comm);
  const std::vector<double> shares =
      settings.folds ? std::vector<double>(*settings.folds, 1) : std::vector{settings.share, 1 - settings.share};
  std::vector<int64_t> folds = divide_samples(classes, groups, shares, settings.seed);
  if (std::set(folds.begin(), folds.end()).size() == shares.size()) return folds;
  const std::string found = format_count(std::ssize(std::set(groups.begin(), groups.end())),
                                         settings.group_by.empty() && !has_stored_groups(split) ? "sample" : "group");
  if (settings.folds) bad_input("{} has {}, too few for data.folds={}", split.name(), found, *settings.folds);
  bad_input("{} has {}, too few to hold out data.val_share={} of each class and train on the rest", split.name(), found,
            settings.share);
}

std::unique_ptr<Reader> select_part(std::unique_ptr<Reader> split, const DataSettings::HeldOut& settings, int64_t fold,
                                    Part part, Communicator& comm) {
  const std::vector<int64_t> folds = assign_folds(*split, settings, comm);
  std::vector<int64_t> indices;
  for (int64_t index = 0; index < split->size(); ++index) {
    if ((folds[index] == fold) == (part == Part::held_out)) indices.push_back(index);
  }
  const char* const of_share = part == Part::held_out ? "the held-out share" : "without the held-out share";
  return select_samples(std::move(split), std::move(indices), settings.folds ? fmt::format("fold {}", fold) : of_share);
}

}  // namespace lockstep
