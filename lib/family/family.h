#pragma once

// What a model family gives the loop. A family never communicates: it deals in sums over its own micro-batch, and
// the loop makes them global. docs/architecture.md walks through it.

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

/// Differentiable sums over one micro-batch, never means.
using Sums = NamedTensors;
/// Scalars over the global batch: "samples", and each of LossLayout::counts, which may be 0.
using Counts = NamedTensors;
/// Scalars, one for each of LossLayout::terms.
using Terms = NamedTensors;

/// Declared beforehand, because a rank without samples must join each reduction with the right number of zeros.
struct LossLayout {
  struct GlobalSum {
    std::string name;
    std::vector<int64_t> shape;
  };
  struct Term {
    std::string name;
    double weight = 1;  ///< In the loss. A term of weight 0 is only logged.
    /// False: a sum over a count, so that the micro-batches' values add up. True: a function of global sums alone,
    /// so that every micro-batch gives the whole value.
    bool of_global_sums = false;
  };

  std::vector<Term> terms;
  std::vector<std::string> counts;
  /// Sums that loss() must see over the whole global batch, as batch Dice does.
  std::vector<GlobalSum> global_sums;
  /// True if what measure() and loss() do follows from the shapes of their tensors alone, and they neither read a
  /// value from the device nor copy one to it (ops::constant() is for that). Steps may then be replayed as a graph.
  bool replayable = false;
};

struct ScoreLayout {
  struct Ranking {
    std::string score;
    bool higher_is_better = true;
  };

  int64_t counts = 0;
  int64_t columns = 0;
  /// The scores that may pick the best checkpoint; the first does by default.
  std::vector<Ranking> rankings;
  /// One sample may take gigabytes: by default it is a batch, and few are read ahead.
  bool has_large_samples = false;
};

/// What summarise() puts under this key is too long for the curves and the log, and goes to the summary alone.
constexpr const char* kScoreDetails = "details";

/// What validation gathers. Counts are added and rows are kept in sample order, so no score depends on the ranks.
struct MetricTotals {
  at::Tensor counts;  ///< int64 [ScoreLayout::counts]
  at::Tensor rows;    ///< float64 [any number, ScoreLayout::columns]: one for each case, or one of sums for the batch.
  std::vector<std::string> names;  ///< Of the rows, if the family reports by case.
};

/// One prediction, for the report. A family may have
///   Illustration illustrate(Model&, const Reader&, const Draw&) const
/// which is called on the CPU, without gradients.
struct Illustration {
  std::vector<Image> images;
  std::string caption;
};

struct PredictionFiles {
  std::vector<Path> inputs;          ///< Several if a sample has a file for each channel.
  std::vector<std::string> outputs;  ///< Names without folders.

  /// Those of one input, with each of `suffixes` in the place of its extension.
  static PredictionFiles named_after(const Path& input, std::initializer_list<std::string> suffixes) {
    PredictionFiles files{{input}};
    for (const std::string& suffix : suffixes) files.outputs.push_back(input.stem().concat(suffix));
    return files;
  }
};

/// One for each --ckpt, all of one shape.
template <class Model>
struct Ensemble : std::vector<Model*> {
  /// For a family that does not average.
  Model& only() const {
    if (this->size() != 1) bad_input("--ckpt is given {} times, but this family predicts with one", this->size());
    return *this->front();
  }
};

template <class F>
concept Family =
    std::derived_from<typename F::Model, torch::nn::Module> &&
    requires(typename F::Settings settings, Schema schema, const Description description, const std::string split) {
      { F::kName } -> std::convertible_to<std::string>;
      settings.declare(schema);
      { settings.model_name() } -> std::convertible_to<std::string>;
      { F::importers() } -> std::same_as<std::vector<Importer>>;
      // Learnable data for the splits "train" and "val".
      { F::generate(settings, split) } -> std::same_as<std::unique_ptr<Items>>;
      // Fills in the settings that come from the training data.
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
      // At the start of a run alone, on every rank. Returns lines for the log.
      { family.load_pretrained(model) } -> std::same_as<std::vector<std::string>>;
      { family.loss_layout() } -> std::same_as<LossLayout>;
      { family.score_layout() } -> std::same_as<ScoreLayout>;

      // On the loader's threads, several at once. All randomness comes from draw.key.
      { family.load(reader, draw) } -> std::same_as<typename F::Sample>;
      { family.collate(samples) } -> std::same_as<Batch>;
      // On the main thread, with the batch on the model's device. measure() and score() run under autocast, so they
      // convert a model's output to the type of its weights before they sum it.
      { family.measure(model, batch) } -> std::same_as<Sums>;
      { family.loss(sums, counts) } -> std::same_as<Terms>;
      { family.score(model, batch) } -> std::same_as<MetricTotals>;
      // "loss" and the family's scores, from the totals of a whole split.
      { family.summarise(totals) } -> std::same_as<Json>;

      // None if this is no file for the family.
      { family.prediction_files(input) } -> std::same_as<PredictionFiles>;
      // From inputs to outputs, under autocast. Writes each output atomically, and returns a line for the log.
      { family.predict(models, files, files) } -> std::same_as<std::string>;
    };

}  // namespace lockstep
