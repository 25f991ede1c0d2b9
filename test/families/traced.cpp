#include <ATen/ATen.h>

#include "lib/families/classification/family.h"
#include "lib/families/forecasting/family.h"
#include "lib/families/points/family.h"
#include "lib/families/segmentation/family.h"
#include "lib/families/volume/family.h"
#include "lib/family/make_entry.h"
#include "test/families/families.h"

namespace lockstep::test {
namespace {

using classification::Classification;

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the loop binds a family's members statically.
class Traced : public Classification {
 public:
  using Classification::Classification;
  struct Sample {
    Classification::Sample inner;
    Draw draw;
  };

  Sample load(const Reader& reader, const Draw& draw) const { return {Classification::load(reader, draw), draw}; }

  static Batch collate(std::span<const Sample> samples) {
    std::vector<Classification::Sample> inner;
    std::vector<int64_t> draws;
    for (const Sample& sample : samples) {
      inner.push_back(sample.inner);
      draws.insert(draws.end(), {sample.draw.index, sample.draw.slot, static_cast<int64_t>(sample.draw.key)});
    }
    Batch batch = Classification::collate(inner);
    batch.tensors["draws"] = at::tensor(draws).view({-1, 3});
    return batch;
  }

  Sums measure(Model& model, const Batch& batch) const {
    record("train", model, batch);
    return Classification::measure(model, batch);
  }

  MetricTotals score(Model& model, const Batch& batch) const {
    record("val", model, batch);
    return Classification::score(model, batch);
  }

 private:
  void record(const std::string& kind, Model& model, const Batch& batch) const {
    const at::NoGradGuard leaves_the_run_alone;
    NamedTensors tensors = batch.tensors;
    tensors["logits"] = logits(model, batch);
    trace(kind, tensors);
  }
};

/// Records the training batches only.
template <class Plain>
class TracedBatches : public Plain {
 public:
  using Plain::Plain;

  Sums measure(Plain::Model& model, const Batch& batch) const {
    trace("train", batch.tensors);
    return Plain::measure(model, batch);
  }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace

FamilyEntry traced_classification() { return make_family_entry<Traced>(); }
FamilyEntry traced_segmentation() { return make_family_entry<TracedBatches<segmentation::Segmentation>>(); }
FamilyEntry traced_points() { return make_family_entry<TracedBatches<points::Points>>(); }
FamilyEntry traced_volume() { return make_family_entry<TracedBatches<volume::Volume>>(); }
FamilyEntry traced_forecasting() { return make_family_entry<TracedBatches<forecasting::Forecasting>>(); }

}  // namespace lockstep::test
