#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/family/family.h"
#include "lib/family/predictor.h"

namespace lockstep {

class Replica;
struct StepInput;

/// A family's network together with its loss, metrics and transforms, behind virtual functions so that the training
/// loop and the commands are compiled once for all families. make_entry.h implements it for any `Family`, whose members
/// family.h describes. No function communicates, and all but make_batch() run on the main thread.
class FamilyModel {
 public:
  virtual ~FamilyModel() = default;

  /// The network, which holds the parameters and buffers.
  torch::nn::Module& module() { return model(); }
  /// Loads the weights that the settings name, if any, and returns lines for the log.
  virtual std::vector<std::string> load_pretrained() = 0;
  virtual LossLayout loss_layout() const = 0;
  virtual ScoreLayout score_layout() const = 0;
  /// Throws an InputError if the model cannot be trained or validated on this split.
  virtual void check(const Reader& reader) const = 0;

  /// Reads, augments and collates one micro-batch. Several loader threads call it at once.
  virtual Batch make_batch(const Reader& reader, const Draws& draws) const = 0;

  /// The forward pass of training, under autocast.
  virtual Sums measure(const Batch& /*batch*/) { fail("this family's model does not implement measure()"); }
  /// The loss terms, from one micro-batch's sums and the counts of the global batch.
  virtual Terms loss(const Sums& /*sums*/, const Counts& /*counts*/) const {
    fail("this family's model does not implement loss()");
  }
  /// The forward pass of training without gradients, so that a benchmark can count its operations.
  virtual void rehearse(const Batch& batch) { score(batch); }

  /// The forward pass of validation, without gradients.
  virtual MetricTotals score(const Batch& batch) = 0;
  /// The metrics, from the totals of a whole split.
  virtual Json summarise(const MetricTotals& totals) const = 0;

  /// Pictures of one prediction. The result has no images if the family draws none.
  virtual Illustration illustrate(const Reader& /*reader*/, const Draw& /*draw*/) { return {}; }

  virtual PredictionFiles prediction_files(const Path& input) const = 0;
  /// Predicts with the ensemble of `models`, which must come from the same FamilySetup as this model.
  virtual std::string predict(std::span<const std::unique_ptr<FamilyModel>> models, std::span<const Path> inputs,
                              std::span<const Path> outputs) = 0;

  /// Makes score() and the Predictor use these models, which must come from the same FamilySetup as this one.
  virtual void set_ensemble(std::span<FamilyModel* const> models) {
    if (models.size() != 1 || models[0] != this) bad_input("this family cannot average checkpoints; name one");
  }
  /// Returns null if the family has only predict(). The Predictor must not outlive this object.
  virtual std::unique_ptr<Predictor> make_predictor() { return nullptr; }
  /// Runs `work` under autocast and without gradients.
  virtual void run_inference(const std::function<void()>& work) { work(); }

  // The rest serves programs written against release 089d0d6, whose subclasses run their own backward passes.

  /// The same as module().
  virtual torch::nn::Module& model() = 0;
  /// The forward and backward passes of one step. It is collective, and is defined in lib/train/compat/.
  virtual void accumulate(Replica& replica, const StepInput& input);
  /// Whether a step must call accumulate() instead of measure() and loss().
  virtual bool needs_accumulate() const { return true; }
};

}  // namespace lockstep
