#include "data_hdf5/folds.h"

#include <algorithm>
#include <map>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/random.h"

namespace lockstep {
namespace {

class Selection : public Reader {
 public:
  Selection(std::unique_ptr<Reader> whole, std::vector<int64_t> indices, std::string what)
      : whole_(std::move(whole)), indices_(std::move(indices)), what_(std::move(what)) {}

  int64_t size() const override { return std::ssize(indices_); }
  const Description& description() const override { return whole_->description(); }
  std::string content_hash() const override {
    return to_hex(hash_bytes(bytes_of(indices_), hash_text(whole_->content_hash())));
  }
  std::string name() const override { return fmt::format("{} ({})", whole_->name(), what_); }
  std::unique_ptr<StoredSample> open(int64_t index) const override { return whole_->open(indices_.at(index)); }

 private:
  std::unique_ptr<Reader> whole_;
  std::vector<int64_t> indices_;
  std::string what_;
};

/// The samples of each group, with the largest groups first and those of one size in random order.
std::vector<std::vector<int64_t>> list_groups(std::span<const int64_t> groups, int64_t seed) {
  std::map<Key, std::vector<int64_t>> shuffled;
  for (int64_t index = 0; index < std::ssize(groups); ++index) shuffled[make_key(seed, groups[index])].push_back(index);
  std::vector<std::vector<int64_t>> listed;
  listed.reserve(shuffled.size());
  for (auto& [key, samples] : shuffled) listed.push_back(std::move(samples));
  std::ranges::stable_sort(listed, std::greater(), &std::vector<int64_t>::size);
  return listed;
}

}  // namespace

// Each group joins the part in which it adds least to the chi-squared distance from the wanted counts by class. Stored
// runs depend on this exact rule, so it has no multiply-add, which processors round in different ways.
std::vector<int64_t> divide_samples(std::span<const int64_t> classes, std::span<const int64_t> groups,
                                    std::span<const double> shares, int64_t seed) {
  std::map<int64_t, int64_t> totals;
  for (const int64_t label : classes) ++totals[label];
  std::vector<std::map<int64_t, int64_t>> counts(shares.size());
  std::vector<int64_t> sizes(shares.size());
  std::vector<int64_t> parts(classes.size());
  for (const std::vector<int64_t>& group : list_groups(groups, seed)) {
    std::map<int64_t, int64_t> of_group;
    for (const int64_t index : group) ++of_group[classes[index]];
    std::vector<std::pair<double, double>> costs(shares.size());  // The size of the part breaks ties.
    for (size_t part = 0; part < shares.size(); ++part) {
      double growth = 0;
      for (const auto& [label, count] : of_group)
        growth += static_cast<double>(count * (2 * counts[part][label] + count)) / static_cast<double>(totals[label]);
      costs[part] = {growth / shares[part], static_cast<double>(sizes[part]) / shares[part]};
    }
    const int64_t part = std::ranges::min_element(costs) - costs.begin();
    for (const auto& [label, count] : of_group) counts[part][label] += count;
    sizes[part] += std::ssize(group);
    for (const int64_t index : group) parts[index] = part;
  }
  return parts;
}

std::unique_ptr<Reader> select_samples(std::unique_ptr<Reader> whole, std::vector<int64_t> indices, std::string what) {
  return std::make_unique<Selection>(std::move(whole), std::move(indices), std::move(what));
}

std::unique_ptr<Reader> select_fold(std::unique_ptr<Reader> whole, const char* field, int64_t fold) {
  const int64_t folds = whole->description().attributes.value("folds", int64_t{0});
  if (folds == 0) bad_input("data.fold is {}, but {} has 0 folds; set data.folds to their number", fold, whole->name());
  if (fold >= folds) bad_input("data.fold is {}, but {} has {} folds, counted from 0", fold, whole->name(), folds);
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < whole->size(); ++i) {
    if ((whole->open(i)->read(field).integer() >> fold & 1) != 0) indices.push_back(i);
  }
  if (indices.empty())
    bad_input("data.fold is {}, but no sample of {} lists that fold in its field {}", fold, whole->name(), field);
  return select_samples(std::move(whole), std::move(indices), fmt::format("fold {}", fold));
}

}  // namespace lockstep
