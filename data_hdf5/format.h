#pragma once

// The stored form of a split: a manifest and HDF5 shards. docs/formats.md describes it.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data_hdf5/record.h"

namespace lockstep {

/// The newest version that this program reads. Each split has the lowest version that can hold it; see Description.
constexpr int64_t kDataFormatVersion = 2;
constexpr const char* kManifestName = "manifest.json";

/// The position of each field in a row of a shard's table `/samples`. A row is a sequence of 64-bit words. A scalar
/// field stores its value; an array field stores its offset, checksum, first chunk (if chunked) and shape. The last
/// word is the row's checksum.
class RowLayout {
 public:
  struct Columns {
    size_t value = 0;  ///< The word that holds a scalar's value, or an array's offset in elements.
    size_t checksum = 0;
    size_t first_chunk = 0;
    size_t shape = 0;
  };

  explicit RowLayout(const std::vector<Field>& fields);

  const Columns& columns(size_t field) const { return columns_[field]; }
  size_t words() const { return words_; }
  int64_t row_bytes() const { return static_cast<int64_t>(words_ * sizeof(uint64_t)); }

 private:
  std::vector<Columns> columns_;
  size_t words_ = 0;
};

/// Returns a row's checksum. It is seeded with the shard's content hash, so that a swapped shard fails at its first
/// row.
uint64_t row_checksum(std::span<const uint64_t> row, uint64_t shard_content, int64_t row_number);

/// Byte offsets of a shard's HDF5 data sets. With them the reader needs only pread, and never HDF5's global lock.
struct ShardOffsets {
  int64_t table = 0;
  std::vector<int64_t> data;             ///< The offset of each field's data; 0 if it has none.
  std::vector<int64_t> chunk_checksums;  ///< The offset of each field's chunk checksums; 0 if it has none.
  bool operator==(const ShardOffsets&) const = default;
};

struct ShardInfo {
  std::string file;
  int64_t samples = 0;
  int64_t bytes = 0;
  uint64_t content = 0;  ///< The sum of its samples' hashes, each seeded with its index in the split.
  uint64_t source = 0;   ///< A stamp that tells the packer whether the shard's source files have changed.
  ShardOffsets offsets;

  Json to_json() const;
  static ShardInfo from_json(const Json& json);
  bool operator==(const ShardInfo&) const = default;
};

/// The index of a split's shards. It is written last, so a split without a manifest is unfinished.
struct Manifest {
  Description description;
  std::vector<ShardInfo> shards;

  int64_t samples() const;
  int64_t bytes() const;
  /// A hash of the description and of every sample in order. It does not depend on how samples are divided into shards.
  std::string content_hash() const;

  std::string to_text() const;
  /// `where` names the file in errors.
  static Manifest parse(std::string_view text, const std::string& where);
};

/// Returns the sorted names of the folders in `data` that hold a split, finished or not.
std::vector<std::string> list_splits(const Path& data);

/// The name of the file that marks a split's folder while it is being packed.
constexpr const char* kUnfinishedName = "unfinished.json";

/// Returns the text of a split's manifest. Throws an InputError that says whether the data set is missing, the split is
/// missing, or the split is unfinished.
std::string read_manifest_text(const Path& data, const std::string& split);

}  // namespace lockstep
