#include "data_hdf5/writer.h"

#include <cstring>

#include "data_hdf5/chunk_grid.h"
#include "data_hdf5/container.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace lockstep {
namespace {

void check_record(const Record& record, const std::vector<Field>& fields) {
  if (record.size() != fields.size()) fail("a record has {} arrays for {} fields", record.size(), fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    const Array& array = record[i];
    if (array.type != fields[i].type || std::ssize(array.shape) != fields[i].dimensions ||
        std::ssize(array.bytes) != count_elements(array.shape) * size_of(array.type)) {
      fail("an array does not fit the field '{}': its type, dimensions or byte count differ", fields[i].name);
    }
  }
}

/// Puts the bytes in stored order and returns the checksums of the chunks.
std::vector<uint64_t> arrange_in_chunks(Array& array, const Shape& chunk_shape) {
  const Shape origin(array.shape.size());
  std::vector<uint64_t> checksums;
  std::vector<uint8_t> stored;
  stored.reserve(array.bytes.size());
  for_each_chunk(array.shape, chunk_shape, origin, array.shape, [&](const Chunk& chunk) {
    Array piece = Array::zeros(array.type, chunk.size);
    copy_box(array, chunk.corner, piece, origin, chunk.size);
    checksums.push_back(hash_bytes(piece.bytes));
    stored.insert(stored.end(), piece.bytes.begin(), piece.bytes.end());
  });
  array.bytes = std::move(stored);
  return checksums;
}

struct ShardIndex {
  ShardExtents extents;
  std::vector<uint64_t> table;
  std::vector<std::vector<uint64_t>> chunk_checksums;  // Indexed by field.
  uint64_t content = 0;
};

ShardIndex build_index(const std::vector<Field>& fields, std::vector<Record>& records, int64_t first_index) {
  const RowLayout layout(fields);
  const std::vector<int64_t> zeros(fields.size());
  ShardIndex index{{std::ssize(records), zeros, zeros},
                   std::vector<uint64_t>(records.size() * layout.words()),
                   std::vector<std::vector<uint64_t>>(fields.size())};
  const auto row_at = [&](size_t number) {
    return std::span(index.table).subspan(number * layout.words(), layout.words());
  };

  for (size_t number = 0; number < records.size(); ++number) {
    check_record(records[number], fields);
    const std::span row = row_at(number);
    uint64_t sample_hash = first_index + number;
    for (size_t i = 0; i < fields.size(); ++i) {
      Array& array = records[number][i];
      const RowLayout::Columns& columns = layout.columns(i);
      if (fields[i].dimensions == 0) {
        std::memcpy(&row[columns.value], array.bytes.data(), sizeof(uint64_t));
        sample_hash = hash_bytes(array.bytes, sample_hash);
        continue;
      }
      row[columns.value] = index.extents.elements[i];
      index.extents.elements[i] += count_elements(array.shape);
      std::ranges::copy(array.shape, &row[columns.shape]);
      if (fields[i].chunk.empty()) {
        row[columns.checksum] = hash_bytes(array.bytes);
      } else {
        const std::vector<uint64_t> checksums = arrange_in_chunks(array, fields[i].chunk);
        row[columns.checksum] = hash_bytes(bytes_of(checksums));
        row[columns.first_chunk] = index.extents.chunks[i];
        index.extents.chunks[i] += std::ssize(checksums);
        index.chunk_checksums[i].insert(index.chunk_checksums[i].end(), checksums.begin(), checksums.end());
      }
      sample_hash =
          hash_bytes(bytes_of(row.subspan(columns.checksum, 1)), hash_bytes(bytes_of(array.shape), sample_hash));
    }
    index.content += sample_hash;
  }
  for (int64_t number = 0; number < std::ssize(records); ++number) {
    row_at(number).back() = row_checksum(row_at(number), index.content, number);
  }
  return index;
}

// Writes are batched, because cluster file systems are faster with a few large writes.
void write_field(File& file, int64_t offset, const std::vector<Record>& records, size_t field) {
  constexpr size_t kWriteBytes = 4 << 20;
  std::vector<uint8_t> pending;
  for (const Record& record : records) {
    pending.insert(pending.end(), record[field].bytes.begin(), record[field].bytes.end());
    if (pending.size() < kWriteBytes && &record != &records.back()) continue;
    file.write_at(offset, pending);
    offset += std::ssize(pending);
    pending.clear();
  }
}

}  // namespace

ShardInfo write_shard(const Path& path, const Description& description, std::vector<Record> records,
                      int64_t first_index, uint64_t source) {
  const ShardIndex index = build_index(description.fields, records, first_index);
  AtomicFile out(path);
  File& file = out.file();
  create_container(file.path(), description, index.extents, index.content, source);
  ShardInfo info = describe_container(file.path(), description.fields);
  file.write_at(info.offsets.table, bytes_of(index.table));
  for (size_t i = 0; i < description.fields.size(); ++i) {
    if (description.fields[i].dimensions > 0) write_field(file, info.offsets.data[i], records, i);
    file.write_at(info.offsets.chunk_checksums[i], bytes_of(index.chunk_checksums[i]));
  }
  out.commit();
  info.file = path.filename();
  return info;
}

}  // namespace lockstep
