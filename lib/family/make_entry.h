#pragma once

// Registers a family. Each family includes this in one source file, and exports make_family_entry<Itself>().

#include <ATen/core/grad_mode.h>

#include "lib/core/timeline.h"
#include "lib/device/autotuning.h"
#include "lib/family/entry.h"

namespace lockstep {

/// Forwards each call to the family, with autocast and gradients switched as family.h promises.
template <Family F>
class FamilyModelOf final : public FamilyModel {
 public:
  FamilyModelOf(typename F::Settings& settings, const Description& training_data, const Precision& precision)
      : family_(settings, training_data), model_(family_.make_model()), precision_(precision) {
    ensemble_.push_back(model_.get());
  }

  Batch make_batch(const Reader& reader, const Draws& draws) const override {
    std::vector<typename F::Sample> samples;
    samples.reserve(draws.size());
    for (const Draw& draw : draws) samples.push_back(family_.load(reader, draw));
    return family_.collate(samples);
  }

  Sums measure(const Batch& batch) override {
    const timeline::Scope scope("forward");
    const Autocast autocast(precision_);
    return family_.measure(*model_, batch);
  }

  Terms loss(const Sums& sums, const Counts& counts) const override { return family_.loss(sums, counts); }

  void rehearse(const Batch& batch) override {
    const at::NoGradGuard no_gradients;
    measure(batch);
  }

  MetricTotals score(const Batch& batch) override {
    const at::NoGradGuard no_gradients;
    const WithoutAutotuning any_size;
    const Autocast autocast(precision_);
    if constexpr (requires { family_.score_ensemble(ensemble_, batch); }) {
      if (ensemble_.size() > 1) return family_.score_ensemble(ensemble_, batch);
    }
    return family_.score(ensemble_.only(), batch);
  }

  void set_ensemble(std::span<FamilyModel* const> models) override {
    ensemble_.clear();
    for (FamilyModel* each : models) ensemble_.push_back(dynamic_cast<FamilyModelOf&>(*each).model_.get());
  }

  std::unique_ptr<Predictor> make_predictor() override {
    // An inherited Predictor would bypass the predict() of a family that derives from a built-in one.
    using Own = std::unique_ptr<Predictor> (F::*)(const Ensemble<typename F::Model>&) const;
    if constexpr (requires { requires std::same_as<decltype(&F::make_predictor), Own>; })
      return family_.make_predictor(ensemble_);
    return nullptr;
  }

  void run_inference(const std::function<void()>& work) override {
    const at::NoGradGuard no_gradients;
    const WithoutAutotuning any_size;
    const Autocast autocast(precision_);
    work();
  }

  std::string predict(std::span<const std::unique_ptr<FamilyModel>> models, std::span<const Path> inputs,
                      std::span<const Path> outputs) override {
    const at::NoGradGuard no_gradients;
    const WithoutAutotuning any_size;
    const Autocast autocast(precision_);
    Ensemble<typename F::Model> ensemble;
    for (const auto& each : models) ensemble.push_back(dynamic_cast<FamilyModelOf&>(*each).model_.get());
    return family_.predict(ensemble, inputs, outputs);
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
  bool needs_accumulate() const override { return false; }

 private:
  const F family_;
  std::shared_ptr<typename F::Model> model_;
  Precision precision_;
  Ensemble<typename F::Model> ensemble_;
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
  void weigh_classes(const std::function<std::vector<double>()>& count_samples) override {
    if constexpr (requires { settings_.weigh_classes(count_samples); }) settings_.weigh_classes(count_samples);
  }
  std::unique_ptr<Reader> samples_of(std::unique_ptr<Reader> stored) const override {
    if constexpr (requires { F::samples_of(settings_, std::move(stored)); })
      stored = F::samples_of(settings_, std::move(stored));
    return stored;
  }

 private:
  typename F::Settings settings_;
};

/// The entry of the family `F`, for the list that a program passes to run().
template <Family F>
FamilyEntry make_family_entry() {
  return {F::kName, F::importers(), [] { return std::make_unique<FamilySetupOf<F>>(); }};
}

}  // namespace lockstep
