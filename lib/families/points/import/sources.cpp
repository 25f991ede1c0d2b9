#include "lib/families/points/import/sources.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"

namespace lockstep::points {
namespace {

constexpr const char* kValShare = "val-share";

class SourceItems : public Items {
 public:
  SourceItems(std::vector<Source> sources, std::vector<std::string> categories, int64_t typical_points)
      : sources_(std::move(sources)),
        categories_(std::move(categories)),
        description_(describe(categories_)),
        typical_points_(typical_points) {}

  const Description& description() const override { return description_; }
  const Survey* survey() const override { return &cloud_survey(); }
  int64_t size() const override { return std::ssize(sources_); }
  int64_t typical_bytes() const override { return 12 * typical_points_; }
  uint64_t stamp(int64_t item) const override {
    return make_key(hash_text(sources_[item].name), category_of(item), sources_[item].stamp());
  }
  Record convert(int64_t item) const override {
    return make_record(sources_[item].read(), category_of(item), sources_[item].name);
  }

 private:
  int64_t category_of(int64_t item) const {
    return std::ranges::find(categories_, sources_[item].category) - categories_.begin();
  }

  std::vector<Source> sources_;
  std::vector<std::string> categories_;
  Description description_;
  int64_t typical_points_;
};

/// The categories of an already packed training split keep their numbers.
std::vector<std::string> list_categories(const std::vector<Source>& sources, const ImportRequest& request) {
  std::vector<std::string> categories;
  if (request.packed_train) categories = request.packed_train->attributes.value("class_names", categories);
  std::set<std::string> others;
  for (const Source& source : sources) others.insert(source.category);
  for (const std::string& known : categories) others.erase(known);
  categories.insert(categories.end(), others.begin(), others.end());
  return categories;
}

void hold_out(std::vector<Source>& sources, double share, Log& log) {
  std::vector<Source*> pool;
  for (Source& source : sources) {
    if (source.split == "train") pool.push_back(&source);
  }
  const int64_t size = std::ssize(pool);
  if (share == 0 || size < 2) return;
  std::ranges::stable_sort(pool, {}, [](const Source* each) {
    return std::pair<std::string_view, uint64_t>(each->category, hash_text(each->name));
  });
  const int64_t count = std::clamp<int64_t>(std::llround(share * static_cast<double>(size)), 1, size - 1);
  for (int64_t i = 0; i < count; ++i) pool[(2 * i + 1) * size / (2 * count)]->split = "val";
  log.info("holding out {} of {} training samples as the split val; --{} sets the fraction", format_count(count),
           format_count(size), kValShare);
}

}  // namespace

Source Source::named(const Path& name) {
  std::optional<std::string> split;
  std::optional<std::string> category;
  for (const Path& folder : name.parent_path()) {
    const auto named = split_named(folder);
    if (named && !split) split = named;
    if (!named) category = folder;
  }
  return {name, split.value_or("train"), category.value_or("all")};
}

std::pair<std::string, std::string> val_share_flag() {
  return {kValShare,
          "Fraction of the training clouds or meshes that is held out for validation if SOURCE has no split val "
          "(default: 0.1)"};
}

Splits make_splits(std::vector<Source> sources, const ImportRequest& request, int64_t typical_points) {
  const std::string share_text = request.option(kValShare).value_or("0.1");
  const double share = parse_real(share_text).value_or(-1);
  if (share < 0 || share >= 1) bad_input("--{} is '{}', but must be from 0 to below 1", kValShare, share_text);
  const auto has = [&](std::string_view split) { return std::ranges::count(sources, split, &Source::split) > 0; };
  if (!has("train") && !has("val") && !request.packed_train && !request.as_one_split) {
    request.log.warn(
        "{} has only the split test, so its samples are used for training and validation; to keep it as a test split, "
        "pass --split test",
        request.source.string());
    for (Source& source : sources) source.split = "train";
  }
  if (!has("val") && !request.as_one_split) hold_out(sources, share, request.log);

  const std::vector<std::string> categories = list_categories(sources, request);
  std::map<std::string, std::vector<Source>> by_split;
  for (Source& source : sources) by_split[source.split].push_back(std::move(source));
  Splits splits;
  for (auto& [name, some] : by_split)
    splits[name] = std::make_unique<SourceItems>(std::move(some), categories, typical_points);
  return splits;
}

int64_t count_option(const ImportRequest& request, const std::string& flag, int64_t usual, int64_t least) {
  constexpr int64_t kMost = 1 << 24;
  const std::string text = request.option(flag).value_or(std::to_string(usual));
  const int64_t count = parse_integer(text).value_or(-1);
  if (count < least || count > kMost)
    bad_input("--{} is '{}', but must be a whole number from {} to {}", flag, text, least, kMost);
  return count;
}

void check_cloud(const Geometry& cloud, int64_t fewest, const std::string& where, std::string_view advice) {
  if (std::ssize(cloud.points) < fewest) {
    bad_input("{} has {}{}, but needs at least {}{}", where, format_count(std::ssize(cloud.points), "point"),
              cloud.dropped > 0 ? fmt::format(" besides {} not finite", cloud.dropped) : "", fewest, advice);
  }
  if (fewest > 1 && Frame::of(cloud.points).radius == 0)
    bad_input("{} has all its points in one place{}", where, advice);
}

}  // namespace lockstep::points
