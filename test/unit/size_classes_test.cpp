#include "lib/train/step/size_classes.h"

#include <ATen/ATen.h>

#include "lib/comm/staged_communicator.h"
#include "test/unit/support.h"

namespace lockstep {
namespace {

struct RowPadder : Padder {
  std::vector<int64_t> sizes(const Batch& batch) const override { return {batch["rows"].size(0), 0}; }
  void pad(Batch& batch, const std::vector<int64_t>& capacities) const override {
    CHECK(capacities[1] == 0);
    batch.tensors["rows"] = at::zeros({capacities[0]});
  }
};

}  // namespace

TEST_CASE("a step takes the smallest size class that holds all its batches") {
  SizeClasses classes;
  const auto comm = make_lone_communicator();
  const auto pad = [&](const std::vector<int64_t>& rows) {
    std::vector<Batch> batches(rows.size(), {.padder = std::make_shared<RowPadder>()});
    for (size_t i = 0; i < rows.size(); ++i) batches[i].tensors["rows"] = at::zeros({rows[i]});
    const int64_t number = classes.pad(batches, *comm, /*step=*/0);
    CHECK(batches.front()["rows"].size(0) == batches.back()["rows"].size(0));
    return std::array{number, batches.front()["rows"].size(0)};
  };
  using Choice = std::array<int64_t, 2>;
  CHECK(pad({100}) == Choice{0, 128});
  CHECK(pad({5, 124}) == Choice{0, 128});
  CHECK(pad({125, 5}) == Choice{1, 152});  // It would leave too little padding.
  CHECK(pad({90}) == Choice{0, 128});
  for (int64_t number = 2; number <= SizeClasses::kMost; ++number) CHECK(pad({100 << number})[0] == number);
  CHECK(pad({90}) == Choice{1, 152});
}

}  // namespace lockstep
