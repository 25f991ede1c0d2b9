// What must hold for any sizes and values. The seed is fixed, unless RC_PARAMS gives another.

#include <ATen/ATen.h>
#include <rapidcheck.h>

#include "data_hdf5/batch_plan.h"
#include "data_hdf5/shard_reader.h"
#include "data_hdf5/writer.h"
#include "lib/train/checkpoint/checkpoint.h"
#include "test/unit/support.h"

namespace lockstep::test {
namespace {

template <class Property>
void check_always(const Property& property) {
  setenv("RC_PARAMS", "seed=1", /*replace=*/0);
  CHECK(rc::check(property));
}

int64_t any_from(int64_t least, int64_t most) { return *rc::gen::inRange(least, most + 1); }

TEST_CASE("any ranks and batches see each sample of an epoch once, in the order of one rank") {
  check_always([](int64_t seed) {
    const int64_t samples = any_from(2, 40'000);
    const BatchPlan plan(samples, seed, {any_from(2, 700), any_from(1, 100), *rc::gen::arbitrary<bool>()});
    const auto ranks = static_cast<int>(any_from(1, 9));
    const int64_t epoch = any_from(0, 1000);
    std::vector<int64_t> seen;
    for (int64_t step = epoch * plan.steps_per_epoch(); step < (epoch + 1) * plan.steps_per_epoch(); ++step) {
      for (int rank = 0; rank < ranks; ++rank) {
        const Span mine = share_of(plan.micro_batches_in(step), rank, ranks);
        for (int64_t i = mine.begin; i < mine.end; ++i)
          std::ranges::transform(plan.draws(step, i), std::back_inserter(seen), &Draw::index);
      }
    }
    RC_ASSERT(std::ssize(seen) == samples - plan.dropped_samples());
    const SampleOrder order(samples, seed);
    for (int64_t position = 0; position < std::ssize(seen); position += 97)
      RC_ASSERT(seen[position] == order.shuffled(epoch, position));
    std::ranges::sort(seen);
    RC_ASSERT(std::ranges::adjacent_find(seen) == seen.end());
    RC_ASSERT(seen.empty() || (seen.front() >= 0 && seen.back() < samples));
  });
}

TEST_CASE("any records come back from their shards") {
  const ScratchFolder scratch;
  check_always([&](uint64_t seed) {
    Random random(seed);
    Description description{"any"};
    for (int64_t i = any_from(1, 4); i > 0; --i) {
      const auto dimensions = static_cast<int>(any_from(0, 3));
      Field& field = description.fields.emplace_back(Field{
          fmt::format("field{}", i), dimensions == 0 ? DType::int64 : static_cast<DType>(random.below(8)), dimensions});
      if (random.chance(0.5))
        std::generate_n(std::back_inserter(field.chunk), dimensions, [&] { return 1 + random.below(5); });
    }
    std::vector<Record> records(any_from(1, 40));
    for (Record& record : records) {
      for (const Field& field : description.fields) {
        Shape shape(field.dimensions);
        std::ranges::generate(shape, [&] { return random.below(8); });
        std::ranges::generate(record.emplace_back(Array::zeros(field.type, shape)).bytes,
                              [&] { return random.below(256); });
      }
    }
    Manifest manifest{description};
    for (int64_t first = 0, each = any_from(1, 40); first < std::ssize(records); first += each) {
      const auto end = records.begin() + std::min(first + each, std::ssize(records));
      manifest.shards.push_back(write_shard(scratch.path() / fmt::format("{}.h5", first), description,
                                            {records.begin() + first, end}, first, 0));
    }
    const ShardReader reader(scratch.path(), Manifest::parse(manifest.to_text(), "manifest"));
    for (int64_t index = 0; index < reader.size(); ++index) {
      for (size_t i = 0; i < description.fields.size(); ++i) {
        const Array found = reader.open(index)->read(description.fields[i].name);
        RC_ASSERT(found.shape == records[index][i].shape && found.bytes == records[index][i].bytes);
      }
    }
  });
}

TEST_CASE("any checkpoint comes back, and with any bit flipped it is refused or still the same") {
  const ScratchFolder scratch;
  check_always([&](uint32_t step, uint16_t seed) {
    at::manual_seed(seed);
    Checkpoint written{.settings = fmt::format("seed: {}\nname: \"é\\\"\"\n", seed), .state = {.step = step}};
    for (int64_t i = any_from(1, 6); i > 0; --i) {
      const at::ScalarType type = std::array{at::kFloat, at::kDouble, at::kLong, at::kHalf}.at(any_from(0, 3));
      const at::Tensor values = (100 * at::randn({any_from(0, 5), any_from(1, 7)})).to(type).t();
      (i % 2 == 0 ? written.optimizer[fmt::format("optimizer.{}", i)] : written.model[fmt::format("{}.weight", i)]) =
          values;
    }
    written.write(scratch.path() / "checkpoint");
    const auto is_the_same = [&](const Checkpoint& found) {
      return found.state.step == step && found.settings == written.settings &&
             hash_tensors(found.model, hash_tensors(found.optimizer)) ==
                 hash_tensors(written.model, hash_tensors(written.optimizer));
    };
    std::string bytes = read_file(scratch.path() / "checkpoint");
    RC_ASSERT(is_the_same(Checkpoint::parse(bytes, "checkpoint")));
    char& spoilt = bytes[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size()))];
    spoilt = static_cast<char>(spoilt ^ 1 << any_from(0, 7));
    try {
      RC_ASSERT(is_the_same(Checkpoint::parse(bytes, "checkpoint")));
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
    }
  });
}

}  // namespace
}  // namespace lockstep::test
