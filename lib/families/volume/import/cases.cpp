#include "lib/families/volume/import/cases.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "data_hdf5/folds.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/families/volume/import/fingerprint.h"

namespace lockstep::volume {
namespace {

struct Partition {
  int64_t count = 0;
  std::vector<Folds> of_cases;
};

/// Makes five folds from consecutive runs of the cases, which are shuffled as NumPy's RandomState(12345) does.
Partition make_folds(size_t cases) {
  std::vector<size_t> order(cases);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 twister(12345);  // NOLINT(bugprone-random-generator-seed): the folds are meant to be fixed.
  for (size_t i = cases - 1; i > 0; --i) {
    size_t other = cases;
    while (other > i) other = twister() & (std::bit_ceil(i + 1) - 1);
    std::swap(order[i], order[other]);
  }
  constexpr size_t kCount = 5;
  Partition partition{kCount, std::vector<Folds>(cases)};
  for (size_t fold = 0, place = 0; fold < kCount; ++fold) {
    const size_t end = place + cases / kCount + (fold < cases % kCount ? 1 : 0);
    for (; place < end; ++place) partition.of_cases[order[place]] = {((1 << kCount) - 1) ^ (1 << fold), 1 << fold};
  }
  return partition;
}

Partition read_folds(const Path& path, const std::vector<CaseFiles>& cases, Log& log) try {
  const Json listed = read_json(path);
  if (!listed.is_array() || listed.empty() || listed.size() > kMostFolds)
    bad_input("{}: expected a list of 1 to {} folds", path.string(), kMostFolds);
  Partition partition{static_cast<int64_t>(listed.size()), std::vector<Folds>(cases.size())};
  for (int64_t fold = 0; fold < partition.count; ++fold) {
    for (const auto& [key, bits] : {std::pair("train", &Folds::train), {"val", &Folds::val}}) {
      for (const std::string name : listed[fold].at(key)) {
        const auto found = std::ranges::lower_bound(cases, name, {}, &CaseFiles::name);
        if (found == cases.end() || found->name != name)
          bad_input("{}: fold {} has the case {}, which the data set lacks", path.string(), fold, name);
        partition.of_cases[found - cases.begin()].*bits |= int64_t{1} << fold;
      }
    }
  }
  log.info("taking {} from {}", format_count(partition.count, "fold"), path.string());
  for (size_t i = 0; i < cases.size(); ++i) {
    if ((partition.of_cases[i].train & partition.of_cases[i].val) != 0)
      log.warn("{}: a fold both trains and validates on {}", path.string(), cases[i].name);
  }
  return partition;
} catch (const Json::exception& error) {
  bad_input("{}: expected a list of folds, each with the names under train and val ({})", path.string(), error.what());
}

class CaseItems : public Items {
 public:
  CaseItems(std::vector<CaseFiles> cases, Plan plan, Partition partition, int64_t typical_voxels)
      : cases_(std::move(cases)),
        plan_(std::move(plan)),
        partition_(std::move(partition)),
        description_(describe(plan_, partition_.count)),
        typical_voxels_(typical_voxels) {}

  const Description& description() const override { return description_; }
  int64_t size() const override { return std::ssize(cases_); }
  int64_t typical_bytes() const override { return typical_voxels_ * (4 * std::ssize(plan_.channels) + 2); }

  uint64_t stamp(int64_t item) const override {
    const Folds& folds = partition_.of_cases[item];
    Key key = make_key(hash_text(cases_[item].name), folds.train, folds.val, stamp_file(cases_[item].labels));
    for (const Path& image : cases_[item].images) key = make_key(key, stamp_file(image));
    return key;
  }

  Record convert(int64_t item) const override {
    const CaseFiles& files = cases_[item];
    const Scan scan = read_scan(files, plan_);
    return make_record(with_context("case " + files.name, [&] { return prepare(scan, plan_); }), files.name,
                       partition_.of_cases[item], hash_text(files.name));
  }

 private:
  std::vector<CaseFiles> cases_;
  Plan plan_;
  Partition partition_;
  Description description_;
  int64_t typical_voxels_;
};

/// Returns the fingerprints of the cases. With --skip-bad it passes over a faulty case, which then fails to convert.
std::vector<Json> survey_cases(const std::vector<CaseFiles>& cases, const Plan& plan, const ImportRequest& request) {
  const auto unless_bad = [&](const std::function<Json()>& read) -> Json {
    try {
      return read();
    } catch (const InputError&) {
      if (!request.skips_bad) throw;
      return nullptr;
    }
  };
  const Json voxels = unless_bad([&] {
    return with_context("case " + cases[0].name, [&] {
      InputStream in(cases[0].images[0]);
      return count_voxels(NiftiHeader(in).size());
    });
  });
  const int64_t bytes = (voxels.is_null() ? int64_t{1} << 24 : voxels.get<int64_t>()) * 12 * std::ssize(plan.channels);
  std::vector<Json> fingerprints = request.survey(std::ssize(cases), bytes, [&](int64_t i) {
    return unless_bad([&] { return take_fingerprint(cases[i], plan); });
  });
  std::erase(fingerprints, Json());
  if (fingerprints.empty()) take_fingerprint(cases[0], plan);  // This throws the first case's error.
  return fingerprints;
}

void sort_and_check(std::vector<CaseFiles>& cases, const Plan& plan, bool skips_bad) {
  std::ranges::sort(cases, {}, &CaseFiles::name);
  if (const auto twice = std::ranges::adjacent_find(cases, {}, &CaseFiles::name); twice != cases.end())
    bad_input("case {} is there twice: {} and {}", twice->name, twice->images[0].string(), twice[1].images[0].string());
  if (skips_bad) return;
  for (const CaseFiles& files : cases) {
    require_channels(files, plan);
    if (!exists(files.labels)) bad_input("case {} lacks its labels: there is no {}", files.name, files.labels.string());
  }
}

/// Reads a flag that has two choices, if it is given.
std::optional<bool> is_first_choice(const ImportRequest& request, const std::string& flag, std::string_view first,
                                    std::string_view second) {
  const auto given = request.option(flag);
  if (!given) return std::nullopt;
  const std::string choice = to_lower(*given);
  if (choice != first && choice != second) bad_input("--{} is '{}', but must be {} or {}", flag, *given, first, second);
  return choice == first;
}

/// Takes the ignored label from the source, and everything else from the packed training split's plan.
Plan plan_of_packed(const Description& train, const Plan& source, Log& log) {
  Plan packed = with_context("the split train", [&] { return Plan::from_json(train.attributes); });
  const auto in_words = [](const Plan& plan) {
    std::vector<std::string> channels;
    channels.reserve(plan.channels.size());
    for (const Channel& channel : plan.channels) channels.push_back(channel.name);
    return fmt::format("the channels {} and the labels {} for {}", channels, plan.labels.values, plan.labels.names);
  };
  const std::string both =
      fmt::format("the source has {}, but the split train has {}", in_words(source), in_words(packed));
  if (!std::ranges::equal(packed.channels, source.channels, {}, &Channel::scheme, &Channel::scheme) ||
      packed.labels.values != source.labels.values)
    bad_input("{}; a split that is added must have the same channels and labels", both);
  if (to_lower(in_words(source)) != to_lower(in_words(packed)))
    log.warn("{}; the metrics are valid only if these names mean the same", both);
  packed.labels.ignored = source.labels.ignored;
  return packed;
}

}  // namespace

std::map<std::string, std::string> case_flags() {
  return {
      {"folds",
       "nnU-Net's splits_final.json, which defines the cross-validation folds (default: SOURCE's own if it has "
       "one, or else five fixed folds)"},
      {"z-score",
       "Voxels over which a z-score is taken: box is the whole cropped box, and signal only its non-zero region "
       "(default: signal if cropping leaves less than 75 % of the median case)"},
      {"orientation", "ras turns each scan to RAS, and stored keeps the order of the files' voxels (default: ras)"}};
}

Splits pack_cases(ListedCases listed, const ImportRequest& request) {
  auto& [cases, val_cases, plan, splits_files, fewer_labels] = listed;
  sort_and_check(cases, plan, request.skips_bad);
  sort_and_check(val_cases, plan, request.skips_bad);
  std::optional<Path> splits_file = request.option("folds");
  for (const Path& path : splits_files) {
    if (!splits_file && exists(path)) splits_file = path;
  }
  Partition partition = splits_file ? read_folds(*splits_file, cases, request.log) : make_folds(cases.size());

  const Json packed =
      request.packed_train && request.packed_train->family == kFamilyName ? request.packed_train->attributes : Json();
  const std::optional<bool> turns = is_first_choice(request, "orientation", "ras", "stored");
  const std::optional<bool> masks = is_first_choice(request, "z-score", "signal", "box");
  const bool is_added = request.packed_train && request.as_one_split;
  plan.is_in_ras = turns.value_or(packed.is_null() || packed.contains("orientation"));
  const std::vector<Json> fingerprints = survey_cases(cases, plan, request);
  if (fewer_labels) {
    int64_t highest = packed.is_null() ? 0 : packed.at("label_values").back().get<int64_t>();
    for (const Json& fingerprint : fingerprints) highest = std::max<int64_t>(highest, fingerprint["highest_label"]);
    if (highest <= fewer_labels->values.back()) plan.labels = *fewer_labels;
  }
  plan = is_added ? plan_of_packed(*request.packed_train, plan, request.log) : complete_plan(plan, fingerprints);
  if (is_added && (masks.value_or(plan.masked) != plan.masked || turns.value_or(plan.is_in_ras) != plan.is_in_ras))
    bad_input("a split that is added is preprocessed as the split train was; leave out --z-score and --orientation");
  plan.masked = masks.value_or(plan.masked);
  const std::array<double, 3> shape = median_shape(plan, fingerprints);
  request.log.info("{} of about {::.0f} voxels of {::.4g} mm; proposing data.patch={} and train.global_batch={}",
                   format_count(std::ssize(fingerprints), "case"), shape, plan.spacing, plan.patch, plan.batch);
  const int64_t voxels = std::llround(shape[0] * shape[1] * shape[2]);
  Splits splits;
  if (!val_cases.empty()) {
    Partition in_no_fold{partition.count, std::vector<Folds>(val_cases.size())};
    splits["val"] = std::make_unique<CaseItems>(std::move(val_cases), plan, std::move(in_no_fold), voxels);
  }
  splits["train"] = std::make_unique<CaseItems>(std::move(cases), std::move(plan), std::move(partition), voxels);
  return splits;
}

Splits pack_cases(std::vector<CaseFiles> cases, Plan plan, const std::vector<Path>& splits_files,
                  const ImportRequest& request) {
  return pack_cases({.train = std::move(cases), .plan = std::move(plan), .splits_files = splits_files}, request);
}

}  // namespace lockstep::volume
