#pragma once

// An importer lists a user's files and converts one at a time. Ranks, threads, order and the commit are the pack
// driver's business.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data_hdf5/reader.h"
#include "lib/report/log.h"

namespace lockstep {

/// Statistics of a split, from whole numbers that are added up while it is packed, and so do not depend on the order.
struct Survey {
  int64_t counts = 0;
  /// Adds what one record has to `counts` zeros. Thread-safe.
  std::function<void(const Record&, std::span<int64_t> counts)> count;
  /// Attributes that join those of the description.
  std::function<Json(std::span<const int64_t> totals)> conclude;
};

/// The items of one split, in an order that is the same on every rank. Thread-safe.
class Items {
 public:
  virtual ~Items() = default;

  virtual const Description& description() const = 0;
  virtual int64_t size() const = 0;
  /// Of one record, roughly; it sizes the shards.
  virtual int64_t typical_bytes() const = 0;
  /// Cheap, and different whenever the item's record would be. It tells which shards an earlier attempt got right.
  virtual uint64_t stamp(int64_t item) const = 0;
  /// A bad item is an InputError that names its file.
  virtual Record convert(int64_t item) const = 0;

  /// Null if the family wants none.
  virtual const Survey* survey() const { return nullptr; }
};

/// By the name of the split.
using Splits = std::map<std::string, std::unique_ptr<Items>>;

struct ImportRequest {
  Path source;
  std::map<std::string, std::string> options;  ///< The importer's flags that were given.
  std::optional<Description> packed_train;     ///< If splits are being added to a data set, its training split.
  Log& log;
  bool as_one_split = false;  ///< The splits will be joined.
  /// Collective. Gives measure(i) for each of `count` items on every rank, and shares the work among ranks and threads.
  /// `bytes` is about the memory that one call takes.
  std::function<std::vector<Json>(int64_t count, int64_t bytes, const std::function<Json(int64_t)>& measure)> survey;

  std::optional<std::string> option(const std::string& name) const {
    return options.contains(name) ? std::optional(options.at(name)) : std::nullopt;
  }
};

struct Importer {
  std::string kind;
  std::string summary;                       ///< What SOURCE is.
  std::map<std::string, std::string> flags;  ///< Each takes a value; with its help text.
  std::function<Splits(const ImportRequest&)> list;
};

/// The items of all `splits`, one after the other.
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

/// Reads items without packing them, converting each time. This is `data.path: synthetic`.
std::unique_ptr<Reader> read_unpacked(std::unique_ptr<Items> items, std::string name);

}  // namespace lockstep
