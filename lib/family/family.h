#pragma once

// The contract that a model family implements. A family never communicates: it computes sums over one micro-batch, and
// the training loop adds them over all ranks. docs/architecture.md explains how to write a family.

#include <ATen/core/Tensor.h>
#include <torch/nn/module.h>

#include <concepts>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data_hdf5/batch_plan.h"
#include "data_hdf5/reader.h"
#include "lib/core/error.h"
#include "lib/core/schema.h"
#include "lib/data/batch.h"
#include "lib/data/importer.h"
#include "lib/formats/image.h"
#include "lib/weights/named_tensors.h"

namespace lockstep {

/// The result of a forward pass: differentiable sums over one micro-batch, never means.
using Sums = NamedTensors;
/// The denominators of the loss, as scalars over the global batch: "samples", and each name in LossLayout::counts.
/// A count other than "samples" may be 0.
using Counts = NamedTensors;
/// The terms of the loss: one scalar for each entry of LossLayout::terms.
using Terms = NamedTensors;

/// The names and shapes of everything that the loss sums over ranks. They are declared beforehand, because a rank
/// without samples must join each reduction with the right number of zeros.
struct LossLayout {
  struct GlobalSum {
    std::string name;
    std::vector<int64_t> shape;
  };
  struct Term {
    std::string name;
    double weight = 1;  ///< The term's factor in the total loss. A term of weight 0 is only logged.
    /// False if the term is a sum divided by a count, so that the values of the micro-batches add up. True if it is a
    /// function of global sums alone, so that every micro-batch gives the whole value.
    bool of_global_sums = false;
  };

  std::vector<Term> terms;
  /// The names of Batch::counts, such as the number of labelled pixels.
  std::vector<std::string> counts;
  /// Sums that loss() must see over the whole global batch, as batch Dice does.
  std::vector<GlobalSum> global_sums;
  /// True if steps may be replayed as a CUDA graph. That requires that the operations of measure() and loss() depend
  /// only on the shapes of their tensors, and that neither copies a value from or to the GPU (use ops::constant()).
  bool replayable = false;
  /// True if the shapes change from step to step, and each batch has a Batch::padder. Steps that are replayed are then
  /// padded to a few size classes, each with its own graph.
  bool pads_batches = false;
};

/// The sizes of the MetricTotals that score() returns, and the metrics that can select the best checkpoint.
struct ScoreLayout {
  struct Ranking {
    std::string score;
    bool higher_is_better = true;
  };

  int64_t counts = 0;
  int64_t columns = 0;
  /// The metrics that validate.best_by may name. The first one is the default.
  std::vector<Ranking> rankings;
  /// True if one sample may take gigabytes. Validation then defaults to batches of one, and reads few samples ahead.
  bool has_large_samples = false;
};

/// The key under which summarise() puts results that are too long for the curves and the log, such as metrics by
/// class. They are written to summary.json and by `trainer eval --json`.
constexpr const char* kScoreDetails = "details";

/// The totals from which validation computes its metrics. Counts are added and rows are kept in sample order, so no
/// metric depends on the rank count.
struct MetricTotals {
  at::Tensor counts;  ///< int64 [ScoreLayout::counts]
  at::Tensor rows;    ///< float64 [rows, ScoreLayout::columns]: a row for each case, or one row of batch sums.
  std::vector<std::string> names;  ///< The name of each row, if the family reports metrics by case.
};

/// Pictures of one prediction, for `trainer report`. A family that draws them has the optional member
///   Illustration illustrate(Model&, const Reader&, const Draw&) const
/// which is called on the CPU, without gradients.
struct Illustration {
  std::vector<Image> images;
  std::string caption;
};

/// The files that `trainer predict` reads and writes for one sample.
struct PredictionFiles {
  std::vector<Path> inputs;          ///< There are several if each channel has a file of its own.
  std::vector<std::string> outputs;  ///< File names without folders.
  std::string case_name;             ///< The sample's name in a packed data set, if the files' names tell it.

  /// One input, and an output for each of `suffixes`, which replaces the input's extension.
  static PredictionFiles named_after(const Path& input, std::initializer_list<std::string> suffixes) {
    PredictionFiles files{{input}};
    for (const std::string& suffix : suffixes) files.outputs.push_back(input.stem().concat(suffix));
    return files;
  }
};

/// The models that predict together: one for each --ckpt, all with the same architecture.
template <class Model>
struct Ensemble : std::vector<Model*> {
  /// The single model, for a family that cannot average predictions. Throws an InputError if there are several.
  Model& only() const {
    if (this->size() != 1)
      bad_input("--ckpt names {} checkpoints, but this family cannot average predictions; name one", this->size());
    return *this->front();
  }
};

// A family may also have these members:
//   MetricTotals score_ensemble(const Ensemble<Model>&, const Batch&) const
//   std::unique_ptr<Predictor> make_predictor(const Ensemble<Model>&) const
//   static std::unique_ptr<Reader> samples_of(const Settings&, std::unique_ptr<Reader> records)
// The first lets `trainer eval` score several checkpoints together. With the second, `trainer predict` uses a Predictor
// (lib/family/predictor.h) instead of predict(). The third turns a stored split into samples that span several records,
// such as windows of time steps.
template <class F>
concept Family =
    std::derived_from<typename F::Model, torch::nn::Module> &&
    requires(typename F::Settings settings, Schema schema, const Description description, const std::string split) {
      { F::kName } -> std::convertible_to<std::string>;
      settings.declare(schema);
      { settings.model_name() } -> std::convertible_to<std::string>;
      { F::importers() } -> std::same_as<std::vector<Importer>>;
      // Generates data that the model can learn, for the splits "train" and "val".
      { F::generate(settings, split) } -> std::same_as<std::unique_ptr<Items>>;
      // The constructor fills in the settings that come from the training data, such as the number of classes.
      F(settings, description);
    } &&
    requires(const F family, typename F::Model model, const Reader& reader, const Draw draw,
             std::span<const typename F::Sample> samples, const Batch batch, const Sums sums, const Counts counts,
             const MetricTotals totals, const Ensemble<typename F::Model> models, const Path input,
             std::span<const Path> files) {
      // Throws an InputError if the model cannot be trained or scored on this split.
      family.check(reader);
      // Parameters that the model never uses are frozen with requires_grad = false.
      { family.make_model() } -> std::same_as<std::shared_ptr<typename F::Model>>;
      // Is called on every rank when a run starts, but not when it resumes. Returns lines for the log.
      { family.load_pretrained(model) } -> std::same_as<std::vector<std::string>>;
      { family.loss_layout() } -> std::same_as<LossLayout>;
      { family.score_layout() } -> std::same_as<ScoreLayout>;

      // These two run on several loader threads at once. All their randomness must come from draw.key.
      { family.load(reader, draw) } -> std::same_as<typename F::Sample>;
      { family.collate(samples) } -> std::same_as<Batch>;
      // These three run on the main thread, with the batch on the model's device. measure() and score() run under
      // autocast, so they must convert the model's output to the type of its weights before they sum it.
      { family.measure(model, batch) } -> std::same_as<Sums>;
      { family.loss(sums, counts) } -> std::same_as<Terms>;
      { family.score(model, batch) } -> std::same_as<MetricTotals>;
      // Returns "loss" and the family's metrics, from the totals of a whole split.
      { family.summarise(totals) } -> std::same_as<Json>;

      // Returns no files if the family cannot read this kind of input.
      { family.prediction_files(input) } -> std::same_as<PredictionFiles>;
      // Reads the inputs and predicts under autocast. Writes each output atomically, and returns a line for the log.
      { family.predict(models, files, files) } -> std::same_as<std::string>;
    };

}  // namespace lockstep
