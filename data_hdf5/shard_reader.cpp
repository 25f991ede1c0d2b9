#include "data_hdf5/shard_reader.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstring>

#include "data_hdf5/chunk_grid.h"
#include "data_hdf5/container.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace lockstep {
namespace {

// Enough for the blocks of one window of the sample order, which straddle up to three pages each.
constexpr int64_t kRowsPerPage = 128;
constexpr size_t kPagesKept = 256;

constexpr const char* kRemedy = "restore the file or pack the data again";

// A quarter of the process's limit leaves room for another split and for MPI.
size_t files_kept() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? std::clamp<size_t>(limit.rlim_cur / 4, 4, 1024) : 64;
}

void check_file_size(const File& file, const ShardInfo& shard) {
  if (const int64_t size = file.size(); size != shard.bytes) {
    bad_input("{} is {}: it has {} bytes, but the manifest says {}; {}", file.path().string(),
              size < shard.bytes ? "truncated" : "not the file that was packed", size, shard.bytes, kRemedy);
  }
}

}  // namespace

class ShardReader::Sample : public StoredSample {
 public:
  Sample(const ShardReader& reader, size_t shard, int64_t number) : reader_(reader), shard_(shard), number_(number) {
    const RowLayout& layout = reader.layout_;
    const int64_t page_start = number / kRowsPerPage * kRowsPerPage;
    page_ = reader.pages_.get({shard, page_start}, [&] {
      auto page = std::make_shared<Page>(std::min(kRowsPerPage, info().samples - page_start) * layout.words());
      reader.read_at(shard, info().offsets.table + page_start * layout.row_bytes(), writable_bytes_of(*page));
      return page;
    });
    row_ = std::span(*page_).subspan((number - page_start) * layout.words(), layout.words());
    if (row_.back() != row_checksum(row_, info().content, number)) {
      bad_input("{}: its table row fails its checksum, so the shard is damaged or from another data set; {}", place(),
                kRemedy);
    }
  }

  Shape shape(std::string_view name) const override {
    const size_t index = reader_.description().field_index(name);
    const auto extents = row_.subspan(columns(index).shape, field(index).dimensions);
    return {extents.begin(), extents.end()};
  }

  Array read(std::string_view name) const override {
    const size_t index = reader_.description().field_index(name);
    const Shape whole = shape(name);
    if (!field(index).chunk.empty()) return read_box(name, Shape(whole.size()), whole);
    Array array = Array::zeros(field(index).type, whole);
    if (whole.empty()) {
      std::memcpy(array.bytes.data(), &row_[columns(index).value], sizeof(uint64_t));
    } else {
      read_checked(index, data_offset(index, 0), array.bytes, row_[columns(index).checksum]);
    }
    return array;
  }

  Array read_box(std::string_view name, const Shape& corner, const Shape& size) const override {
    const size_t index = reader_.description().field_index(name);
    if (field(index).chunk.empty()) return StoredSample::read_box(name, corner, size);
    check_box(name, corner, size);
    const Shape whole = shape(name);
    std::vector<uint64_t> checksums(count_chunks(whole, field(index).chunk));
    const auto checksums_before = static_cast<int64_t>(row_[columns(index).first_chunk] * sizeof(uint64_t));
    read_checked(index, info().offsets.chunk_checksums[index] + checksums_before, writable_bytes_of(checksums),
                 row_[columns(index).checksum]);

    Array box = Array::zeros(field(index).type, size);
    for_each_chunk(whole, field(index).chunk, corner, size, [&](const Chunk& chunk) {
      Array piece = Array::zeros(box.type, chunk.size);
      read_checked(index, data_offset(index, chunk.offset), piece.bytes, checksums[chunk.number]);
      Shape in_piece;
      Shape in_box;
      Shape shared;
      for (size_t axis = 0; axis < whole.size(); ++axis) {
        const int64_t begin = std::max(corner[axis], chunk.corner[axis]);
        in_piece.push_back(begin - chunk.corner[axis]);
        in_box.push_back(begin - corner[axis]);
        shared.push_back(std::min(corner[axis] + size[axis], chunk.corner[axis] + chunk.size[axis]) - begin);
      }
      copy_box(piece, in_piece, box, in_box, shared);
    });
    return box;
  }

  std::string where() const override { return place(); }

 private:
  std::string place() const { return fmt::format("{}, sample {}", reader_.path_of(shard_).string(), number_); }
  const ShardInfo& info() const { return reader_.manifest_.shards[shard_]; }
  const Field& field(size_t index) const { return reader_.description().fields[index]; }
  const RowLayout::Columns& columns(size_t index) const { return reader_.layout_.columns(index); }

  int64_t data_offset(size_t index, int64_t element) const {
    const auto first = static_cast<int64_t>(row_[columns(index).value]);
    return info().offsets.data[index] + (first + element) * size_of(field(index).type);
  }

  void read_checked(size_t index, int64_t offset, std::span<uint8_t> out, uint64_t checksum) const {
    reader_.read_at(shard_, offset, out);
    if (hash_bytes(out) != checksum) {
      bad_input("{}: '{}' fails its checksum, so the shard is damaged; {}", place(), field(index).name, kRemedy);
    }
  }

  const ShardReader& reader_;
  size_t shard_;
  int64_t number_;
  std::shared_ptr<const Page> page_;
  std::span<const uint64_t> row_;
};

ShardReader::ShardReader(Path folder, Manifest manifest)
    : folder_(std::move(folder)),
      manifest_(std::move(manifest)),
      layout_(manifest_.description.fields),
      first_index_{0},
      files_(files_kept()),
      pages_(kPagesKept) {
  for (const ShardInfo& shard : manifest_.shards) first_index_.push_back(first_index_.back() + shard.samples);
}

std::unique_ptr<StoredSample> ShardReader::open(int64_t index) const {
  if (index < 0 || index >= size()) fail("{} has no sample {}", name(), index);
  const size_t shard = std::ranges::upper_bound(first_index_, index) - first_index_.begin() - 1;
  return std::make_unique<Sample>(*this, shard, index - first_index_[shard]);
}

void ShardReader::read_at(size_t shard, int64_t offset, std::span<uint8_t> out) const {
  const auto file = files_.get(shard, [&] {
    ++opens_;
    auto opened = std::make_shared<File>(path_of(shard), File::Mode::read);
    check_file_size(*opened, manifest_.shards[shard]);
    return opened;
  });
  ++reads_;
  bytes_ += std::ssize(out);
  file->read_at(offset, out);
}

void ShardReader::check_size(size_t shard) const {
  check_file_size(File(path_of(shard), File::Mode::read), manifest_.shards[shard]);
}

void ShardReader::verify(size_t shard) const {
  check_size(shard);
  if (describe_container(path_of(shard), description().fields) != manifest_.shards[shard]) {
    bad_input("{} is not the shard that the manifest describes; {}", path_of(shard).string(), kRemedy);
  }
  for (int64_t number = 0; number < manifest_.shards[shard].samples; ++number) {
    const Sample sample(*this, shard, number);
    for (const Field& field : description().fields) sample.read(field.name);
  }
}

}  // namespace lockstep
