#pragma once

#include <atomic>
#include <utility>

#include "data_hdf5/format.h"
#include "data_hdf5/reader.h"
#include "lib/core/recent_cache.h"

namespace lockstep {

/// Reads a packed split by pread, and checks every byte that it returns against its checksum. It keeps a bounded
/// number of files open and of table pages in memory.
class ShardReader : public Reader {
 public:
  struct Counts {
    int64_t opens = 0;
    int64_t reads = 0;
    int64_t bytes = 0;
  };

  /// The constructor opens no files.
  ShardReader(Path folder, Manifest manifest);

  int64_t size() const override { return first_index_.back(); }
  const Description& description() const override { return manifest_.description; }
  std::string content_hash() const override { return manifest_.content_hash(); }
  std::string name() const override { return folder_.string(); }
  std::unique_ptr<StoredSample> open(int64_t index) const override;

  const Manifest& manifest() const { return manifest_; }

  /// Throws an InputError if the shard is missing or has the wrong size.
  void check_size(size_t shard) const;

  /// Reads a whole shard and checks its checksums, and that its HDF5 structure matches the manifest.
  void verify(size_t shard) const;

  /// Counts the system calls made so far.
  Counts counts() const { return {opens_, reads_, bytes_}; }

 private:
  class Sample;
  using Page = std::vector<uint64_t>;

  Path path_of(size_t shard) const { return folder_ / manifest_.shards[shard].file; }
  void read_at(size_t shard, int64_t offset, std::span<uint8_t> out) const;

  Path folder_;
  Manifest manifest_;
  RowLayout layout_;
  std::vector<int64_t> first_index_;  // The index of each shard's first sample, followed by the total.
  mutable RecentCache<size_t, File> files_;
  mutable RecentCache<std::pair<size_t, int64_t>, Page> pages_;
  mutable std::atomic<int64_t> opens_ = 0;
  mutable std::atomic<int64_t> reads_ = 0;
  mutable std::atomic<int64_t> bytes_ = 0;
};

}  // namespace lockstep
