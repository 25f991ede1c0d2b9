#pragma once

// The loop over a family. Each family includes this in one source file and exports make_family_entry<Itself>().

#include <ATen/core/grad_mode.h>

#include "lib/core/timeline.h"
#include "lib/family/entry.h"
#include "lib/train/step/global_sums.h"
#include "lib/train/step/replica.h"

namespace lockstep {

template <Family F>
class FamilyModelOf final : public FamilyModel {
 public:
  FamilyModelOf(typename F::Settings& settings, const Description& training_data, const Precision& precision)
      : family_(settings, training_data), model_(family_.make_model()), precision_(precision) {}

  Batch make_batch(const Reader& reader, const Draws& draws) const override {
    std::vector<typename F::Sample> samples;
    samples.reserve(draws.size());
    for (const Draw& draw : draws) samples.push_back(family_.load(reader, draw));
    return family_.collate(samples);
  }

  void accumulate(Replica& replica, const StepInput& input) override {
    const std::vector<Batch>& batches = input.batches;

    // Sums that the loss needs over the whole global batch come first. A lone micro-batch keeps its graph; several
    // would not fit in memory, so they take a pass without gradients. That may round otherwise, so a reproducible run
    // always takes it.
    GlobalSums global = replica.zero_global_sums();
    std::optional<Sums> kept;
    if (global.needed()) {
      if (batches.size() == 1 && !replica.is_reproducible()) {
        kept = measure(batches.front());
        if (!batches.front().stands_in) global.add(*kept);
      } else {
        const at::NoGradGuard no_gradients;
        for (const Batch& batch : batches) global.add(measure(batch));
      }
      replica.reduce(global);
    }

    for (const Batch& batch : batches) {
      const Sums sums = global.substitute(kept ? *kept : measure(batch));
      replica.backward(family_.loss(sums, input.counts), batch,
                       &batch == &batches.back() ? Turn::last : Turn::more_follow);
    }
  }

  void rehearse(const Batch& batch) override {
    const at::NoGradGuard no_gradients;
    measure(batch);
  }

  MetricTotals score(const Batch& batch) override {
    const at::NoGradGuard no_gradients;
    const Autocast autocast(precision_);
    return family_.score(*model_, batch);
  }

  std::string predict(std::span<const std::unique_ptr<FamilyModel>> loops, std::span<const Path> inputs,
                      std::span<const Path> outputs) override {
    const at::NoGradGuard no_gradients;
    const Autocast autocast(precision_);
    Ensemble<typename F::Model> models;
    for (const auto& loop : loops) models.push_back(dynamic_cast<FamilyModelOf&>(*loop).model_.get());
    return family_.predict(models, inputs, outputs);
  }

  Illustration illustrate(const Reader& reader, const Draw& draw) override {
    const at::NoGradGuard no_gradients;
    if constexpr (requires { family_.illustrate(*model_, reader, draw); })
      return family_.illustrate(*model_, reader, draw);
    return {};
  }

  PredictionFiles prediction_files(const Path& input) const override { return family_.prediction_files(input); }
  std::vector<std::string> load_pretrained() override { return family_.load_pretrained(*model_); }
  torch::nn::Module& model() override { return *model_; }
  LossLayout loss_layout() const override { return family_.loss_layout(); }
  ScoreLayout score_layout() const override { return family_.score_layout(); }
  void check(const Reader& reader) const override { family_.check(reader); }
  Json summarise(const MetricTotals& totals) const override { return family_.summarise(totals); }

 private:
  Sums measure(const Batch& batch) {
    const timeline::Scope scope("forward");
    const Autocast autocast(precision_);
    return family_.measure(*model_, batch);
  }

  const F family_;
  std::shared_ptr<typename F::Model> model_;
  Precision precision_;
};

template <Family F>
class FamilySetupOf final : public FamilySetup {
 public:
  void declare(Schema& schema) override { settings_.declare(schema); }
  std::string model_name() const override { return settings_.model_name(); }
  std::unique_ptr<Items> generate(const std::string& split) const override { return F::generate(settings_, split); }
  std::unique_ptr<FamilyModel> make_loop(const Description& training_data, const Precision& precision) override {
    return std::make_unique<FamilyModelOf<F>>(settings_, training_data, precision);
  }

 private:
  typename F::Settings settings_;
};

template <Family F>
FamilyEntry make_family_entry() {
  return {F::kName, F::importers(), [] { return std::make_unique<FamilySetupOf<F>>(); }};
}

}  // namespace lockstep
