#pragma once

#include "lib/core/schema.h"
#include "lib/families/forecasting/ragged.h"
#include "lib/families/forecasting/scene.h"
#include "lib/family/family.h"
#include "lib/nn/layers.h"

namespace lockstep::forecasting {

struct ModelSettings {
  std::string arch = "lanegcn";
  std::string form = "paper";
  std::optional<int64_t> future_steps;
  int64_t actor_width = 128;
  int64_t map_width = 128;
  int64_t modes = 6;
  bool angular = false;
  std::optional<int64_t> width;
  bool completion = false;
  std::string pretrained;

  void declare(Schema& schema);
  /// Takes from the training data what the user left open, and checks the whole.
  void resolve(const Horizon& horizon);
  bool is_devkit() const { return form == "devkit"; }
};

struct Forecast {
  at::Tensor paths;   ///< Of the agents in their frames, [scenes, modes, future steps, 2]
  at::Tensor scores;  ///< [scenes, modes]; their softmax gives probabilities.
  Sums sums;          ///< For the loss.
};

class Forecaster : public nn::Module {
 public:
  virtual Forecast forward(const Batch& batch) const = 0;
};

/// What differs between the models: their inputs, network and loss. Thread-safe.
///
/// Each term of the loss is the sum of its name over a count: "samples", one of the layout's, or else a sum that the
/// forward pass gives too.
class Method {
 public:
  struct Term {
    std::string name;
    std::string divisor;
  };

  virtual ~Method() = default;
  virtual std::shared_ptr<Forecaster> make_model() const = 0;
  /// Only tables of targets, and the counts, may depend on the scene's future.
  virtual Inputs make_inputs(const Scene& scene, const Draw& draw) const = 0;

  std::vector<Term> terms;
  std::vector<std::string> counts;
  bool needs_edges = false;
};

std::unique_ptr<Method> make_lanegcn(const ModelSettings& settings);
std::unique_ptr<Method> make_vectornet(const ModelSettings& settings);
std::unique_ptr<Method> make_devkit_vectornet(const ModelSettings& settings);

/// Convolutions as He et al. do for the fan-out, other weights with the deviation 0.02, and no bias.
void initialise_as_devkit(nn::Module& model);

}  // namespace lockstep::forecasting
