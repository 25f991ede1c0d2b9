#include <set>

#include "data_hdf5/batch_plan.h"
#include "data_hdf5/shard_reader.h"
#include "data_hdf5/writer.h"
#include "lib/core/parallel.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

Description volumes() {
  return {"test", {{"volume", DType::int16, 3, {4, 3, 5}}, {"label", DType::int64, 0}, {"points", DType::float32, 2}}};
}

Record volume_record(int64_t index) {
  Random random(make_key(index));
  Record record{Array::zeros(DType::int16, {5 + random.below(9), 1 + random.below(8), 6 + random.below(9)}),
                Array::of_integer(-index), Array::zeros(DType::float32, {random.below(4), 3})};
  for (const size_t field : {0, 2})
    std::ranges::generate(record[field].bytes, [&] { return static_cast<uint8_t>(random.bits()); });
  return record;
}

Manifest write_volumes(const Path& folder, int64_t samples, int64_t shard_samples) {
  Manifest manifest{volumes()};
  for (int64_t first = 0; first < samples; first += shard_samples) {
    std::vector<Record> records;
    for (int64_t i = first; i < std::min(samples, first + shard_samples); ++i) records.push_back(volume_record(i));
    manifest.shards.push_back(write_shard(folder / fmt::format("{}.h5", first), volumes(), records, first, 0));
  }
  return Manifest::parse(manifest.to_text(), "manifest");
}

TEST_CASE("shards return what was written, to many threads, and their size does not change the hash") {
  const ScratchFolder small;
  const ScratchFolder large;
  const ShardReader reader(small.path(), write_volumes(small.path(), 300, 7));
  CHECK(reader.content_hash() == write_volumes(large.path(), 300, 200).content_hash());
  CHECK(reader.content_hash() != write_volumes(large.path(), 299, 200).content_hash());
  for_each_index(reader.size(), 4, [&](int64_t index) {
    const Record expected = volume_record(index);
    for (size_t field = 0; field < expected.size(); ++field) {
      const Array found = reader.open(index)->read(volumes().fields[field].name);
      CHECK(found.shape == expected[field].shape);
      CHECK(found.bytes == expected[field].bytes);
    }
  });
}

TEST_CASE("a box equals that part of the array, and costs only its chunks") {
  const ScratchFolder folder;
  const ShardReader reader(folder.path(), write_volumes(folder.path(), 40, 16));
  Random random(1);
  for (int64_t index = 0; index < reader.size(); ++index) {
    const Array whole = volume_record(index)[0];
    Shape corner;
    Shape size;
    for (const int64_t extent : whole.shape) {
      corner.push_back(random.below(extent));
      size.push_back(1 + random.below(extent - corner.back()));
    }
    std::vector<uint8_t> expected;
    for (int64_t i = 0; i < count_elements(size); ++i) {
      const int64_t row = (corner[0] + i / (size[1] * size[2])) * whole.shape[1] + corner[1] + i / size[2] % size[1];
      const auto value = whole.bytes.begin() + 2 * (row * whole.shape[2] + corner[2] + i % size[2]);
      expected.insert(expected.end(), value, value + 2);
    }
    const auto sample = reader.open(index);
    CHECK(sample->read_box("volume", corner, size).bytes == expected);

    const int64_t reads = reader.counts().reads;
    sample->read_box("volume", {1, 0, 1}, {2, 1, 2});
    CHECK(reader.counts().reads == reads + 2);  // The checksums and one chunk.
    CHECK_THROWS(sample->read_box("volume", {1, 0, 0}, whole.shape));
  }
}

TEST_CASE("a bit flipped in a table, a chunk or a checksum is found") {
  const ScratchFolder folder;
  const Manifest manifest = write_volumes(folder.path(), 5, 5);
  const ShardOffsets& offsets = manifest.shards[0].offsets;
  const std::string whole = read_file(folder.path() / "0.h5");
  ShardReader(folder.path(), manifest).verify(0);
  for (const int64_t offset :
       {offsets.table, offsets.table + 50, offsets.data[0] + 300, offsets.data[2], offsets.chunk_checksums[0] + 9}) {
    std::string damaged = whole;
    damaged[offset] ^= 4;
    write_atomically(folder.path() / "0.h5", damaged);
    check_refused([&] { ShardReader(folder.path(), manifest).verify(0); }, "0.h5, sample");
  }
}

TEST_CASE("an epoch has every sample once, in an order of its own") {
  for (const int64_t samples : {1, 255, 256, 257, 16384, 16385, 50001}) {
    const SampleOrder order(samples, 7);
    std::set<int64_t> seen;
    int64_t in_same_place = 0;
    for (int64_t position = 0; position < samples; ++position) {
      seen.insert(order.shuffled(3, position));
      in_same_place += order.shuffled(3, position) == order.shuffled(4, position) ? 1 : 0;
    }
    CHECK(std::ssize(seen) == samples);
    CHECK(*seen.begin() == 0);
    CHECK(*seen.rbegin() == samples - 1);
    CHECK(in_same_place < 10);
  }
}

TEST_CASE("a batch draws on many blocks, but a window on few") {
  const SampleOrder order(10'000'000, 1);
  std::set<int64_t> blocks;
  for (int64_t position = 0; position < 16000; ++position) {
    blocks.insert(order.shuffled(0, position) / SampleOrder::kBlockSamples);
    if (position == 127) CHECK(blocks.size() > 48);
  }
  CHECK(blocks.size() <= 2 * SampleOrder::kWindowBlocks);
}

std::vector<int64_t> micro_batch_sizes(const BatchPlan& plan, int64_t step) {
  std::vector<int64_t> sizes(plan.micro_batches_in(step));
  for (int64_t i = 0; i < std::ssize(sizes); ++i) sizes[i] = std::ssize(plan.draws(step, i));
  return sizes;
}

TEST_CASE("a trailing single sample joins its neighbour, or is dropped") {
  using Sizes = std::vector<int64_t>;
  const BatchRules rules{.global_batch = 12, .micro_batch = 4};
  CHECK(micro_batch_sizes(BatchPlan(18, 0, rules), 1) == Sizes{4, 2});
  CHECK(micro_batch_sizes(BatchPlan(21, 0, rules), 1) == Sizes{4, 5});
  CHECK(micro_batch_sizes(BatchPlan(21, 0, rules), 2) == Sizes{4, 4, 4});
  CHECK(BatchPlan(25, 0, rules).steps_per_epoch() == 2);
  CHECK(BatchPlan(25, 0, rules).dropped_samples() == 1);
  CHECK(BatchPlan(23, 0, {12, 4, true}).dropped_samples() == 11);
  CHECK(micro_batch_sizes(BatchPlan(3, 0, {2, 1}), 1) == Sizes{1});
}

TEST_CASE("with replacement, an epoch has its set length whatever the data") {
  const BatchPlan plan(3, 0, {.global_batch = 8, .micro_batch = 4, .replacement = true, .steps_per_epoch = 250});
  CHECK(plan.steps_per_epoch() == 250);
  std::vector<int> hits(3);
  std::set<Key> keys;
  for (int64_t step = 0; step < 300; ++step) {
    for (const Draw& draw : plan.draws(step, 1)) {
      CHECK(draw.slot >= 4);
      ++hits.at(draw.index);
      keys.insert(draw.key);
    }
  }
  CHECK(keys.size() == 1200);
  CHECK(std::ranges::min(hits) > 340);
}

TEST_CASE("the ranks' shares cover the work once, evenly") {
  for (const int ranks : {1, 3, 1024}) {
    for (const int64_t count : {0, 2, 7, 5000}) {
      int64_t end = 0;
      bool even = true;
      for (int rank = 0; rank < ranks; ++rank) {
        const Span share = share_of(count, rank, ranks);
        even = even && share.begin == end && share.size() >= count / ranks && share.size() <= count / ranks + 1;
        end = share.end;
      }
      CHECK(even);
      CHECK(end == count);
    }
  }
}

}  // namespace
}  // namespace lockstep::test
