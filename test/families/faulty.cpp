// LOCKSTEP_FAULT, which a test gives to one rank or to all, is "KIND N".
//
//   slow_data, slow_compute, slow_validation   each sample, micro-batch or validation batch takes N ms more
//   stall_data, stall_compute                  the Nth call never returns
//   nan_sample, nan_loss, nan_gradient         sample N spoils its input, its micro-batch's loss, or only the gradient
//   flip, flip_buffer                          a weight, or a running statistic, changes in the Nth micro-batch

#include <ATen/ATen.h>

#include <sstream>
#include <thread>

#include "lib/families/classification/family.h"
#include "lib/family/make_entry.h"
#include "test/families/families.h"

namespace lockstep::test {
namespace {

using classification::Classification;

std::optional<int64_t> fault(std::string_view kind) {
  std::istringstream words(environment_variable("LOCKSTEP_FAULT").value_or(""));
  std::string given;
  int64_t number = 0;
  return words >> given >> number && given == kind ? std::optional(number) : std::nullopt;
}

void delay(std::string_view where, std::atomic<int64_t>& calls) {
  std::this_thread::sleep_for(std::chrono::milliseconds(fault(fmt::format("slow_{}", where)).value_or(0)));
  if (fault(fmt::format("stall_{}", where)) != ++calls) return;
  while (true) pause();
}

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the loop binds a family's members statically.
class Faulty : public Classification {
 public:
  static constexpr const char* kName = "faulty";
  using Classification::Classification;
  struct Sample {
    Classification::Sample inner;
    int64_t index = 0;
  };

  static std::vector<Importer> importers() { return {}; }

  Sample load(const Reader& reader, const Draw& draw) const {
    static std::atomic<int64_t> calls = 0;
    if (draw.purpose == Purpose::train) delay("data", calls);
    return {Classification::load(reader, draw), draw.index};
  }

  static Batch collate(std::span<const Sample> samples) {
    std::vector<Classification::Sample> inner;
    std::ranges::transform(samples, std::back_inserter(inner), &Sample::inner);
    const auto has = [&](const char* kind) {
      return std::ranges::count(samples, fault(kind).value_or(-1), &Sample::index) != 0;
    };
    Batch batch = Classification::collate(inner);
    batch.tensors["factor"] = at::full({}, has("nan_sample") ? NAN : 1.0);
    batch.tensors["divisor"] = at::full({}, has("nan_loss") ? 0.0 : 1.0);
    batch.tensors["radicand"] = at::full({}, has("nan_gradient") ? 0.0 : 1.0);
    return batch;
  }

  Sums measure(Model& model, const Batch& batch) const {
    static std::atomic<int64_t> calls = 0;
    delay("compute", calls);
    if (fault("flip") == calls.load()) model.parameters().back().data()[0].add_(1e-3);
    if (fault("flip_buffer") == calls.load()) model.buffers().front().data()[0].add_(1e-3);
    Sums sums = Classification::measure(model, batch);
    for (auto& [name, sum] : sums)
      sum = sum * batch["factor"] / batch["divisor"] + (0 * sum + batch["radicand"]).sqrt() - batch["radicand"];
    return sums;
  }

  MetricTotals score(Model& model, const Batch& batch) const {
    static std::atomic<int64_t> calls = 0;
    if (fault("slow_validation")) std::puts("scoring a batch slowly"), std::fflush(stdout);
    delay("validation", calls);
    return Classification::score(model, batch);
  }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

FamilyEntry faulty() { return make_family_entry<Faulty>(); }

}  // namespace lockstep::test
