#pragma once

// An importer lists a user's files and converts one at a time. The pack driver (pack.h) handles ranks, threads, the
// sample order and the commit.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data_hdf5/reader.h"
#include "lib/data/review.h"
#include "lib/report/log.h"

namespace lockstep {

/// Statistics of a split. They come from integer counts that are summed during packing, so they do not depend on the
/// order of the samples.
struct Survey {
  int64_t counts = 0;
  /// Fills `counts`, which starts as zeros, with the counts of one record. Thread-safe.
  std::function<void(const Record&, std::span<int64_t> counts)> count;
  /// Turns the split's totals into attributes, which are added to the description's attributes.
  std::function<Json(std::span<const int64_t> totals)> conclude;
};

/// The items of one split, in an order that is the same on every rank. Thread-safe.
class Items {
 public:
  virtual ~Items() = default;

  virtual const Description& description() const = 0;
  virtual int64_t size() const = 0;
  /// The approximate size of one record, which decides how many records go into a shard.
  virtual int64_t typical_bytes() const = 0;
  /// A hash that is cheap to compute and changes whenever the item's record would change. Packing uses it to find the
  /// shards that it can keep from an interrupted attempt.
  virtual uint64_t stamp(int64_t item) const = 0;
  /// Converts one item. For a bad item it throws an InputError that names the file.
  virtual Record convert(int64_t item) const = 0;

  /// Null if the family needs no statistics.
  virtual const Survey* survey() const { return nullptr; }
  /// Whether the items are stored in their own order and not shuffled. The family must then shuffle them in its
  /// FamilySetup::samples_of().
  virtual bool keeps_order() const { return false; }
};

/// The items of each split, by the split's name.
using Splits = std::map<std::string, std::unique_ptr<Items>>;

/// The default of ImportRequest::survey, for a program without ranks.
std::vector<Json> survey_on_this_thread(int64_t count, int64_t bytes, const std::function<Json(int64_t)>& measure);

struct ImportRequest {
  Path source;
  std::map<std::string, std::string> options;  ///< The importer's flags that were given.
  std::optional<Description> packed_train;     ///< The existing training split, if splits are being added to it.
  Log& log;
  bool as_one_split = false;  ///< The splits will be joined.
  /// Collective. Returns measure(i) for each of `count` items on every rank, and shares the work among ranks and
  /// threads. `bytes` is the approximate memory that one call of `measure` needs.
  std::function<std::vector<Json>(int64_t count, int64_t bytes, const std::function<Json(int64_t)>& measure)> survey =
      survey_on_this_thread;
  bool skips_bad = false;  ///< --skip-bad was given, so a bad item should fail in Items::convert() and not earlier.

  std::optional<std::string> option(const std::string& name) const {
    return options.contains(name) ? std::optional(options.at(name)) : std::nullopt;
  }
};

struct Importer {
  std::string kind;
  std::string summary;                       ///< Says what SOURCE must be, for the help and for errors.
  std::map<std::string, std::string> flags;  ///< Flag names and their help texts.
  std::function<Splits(const ImportRequest&)> list;
  Review review;
  std::set<std::string> switches;  ///< Those of `flags` that take no value.
};

/// Returns the importers, each with this review.
std::vector<Importer> with_review(const Review& review, std::vector<Importer> importers);

/// Joins the items of all `splits` into one sequence. Throws an InputError if their descriptions differ.
std::unique_ptr<Items> join_splits(Splits splits);

/// A record that is in memory. `description` must outlive it.
class UnpackedSample : public StoredSample {
 public:
  UnpackedSample(const Description& description, Record record, std::string where)
      : description_(description), record_(std::move(record)), where_(std::move(where)) {}

  Shape shape(std::string_view field) const override { return record_[description_.field_index(field)].shape; }
  Array read(std::string_view field) const override { return record_[description_.field_index(field)]; }
  std::string where() const override { return where_; }

 private:
  const Description& description_;
  Record record_;
  std::string where_;
};

/// Reads items without packing them, by converting an item each time it is opened. `data.path: synthetic` uses this.
std::unique_ptr<Reader> read_unpacked(std::unique_ptr<Items> items, std::string name);

}  // namespace lockstep
