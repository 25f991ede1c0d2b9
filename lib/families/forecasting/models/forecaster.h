#pragma once

#include "lib/core/schema.h"
#include "lib/families/forecasting/ragged.h"
#include "lib/families/forecasting/scene.h"
#include "lib/family/family.h"
#include "lib/nn/layers.h"

namespace lockstep::forecasting {

/// LaneGCN's loss. The defaults give the published one.
struct LossSettings {
  std::string modes = "margin";
  double mode_weight = 1;
  double mode_temperature = 0;
  bool other_actors = true;

  void declare(Schema& schema);
  bool operator==(const LossSettings&) const = default;
};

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
  bool from_constant_velocity = false;
  LossSettings loss;

  void declare(Schema& schema);
  /// Fills in the unset settings from the training data, and throws an InputError if the settings conflict.
  void resolve(const Horizon& horizon);
  bool is_devkit() const { return form == "devkit"; }
};

struct Forecast {
  at::Tensor paths;   ///< The agents' trajectories in their own frames, [scenes, modes, future steps, 2].
  at::Tensor scores;  ///< [scenes, modes]; their softmax gives probabilities.
  Sums sums;          ///< The sums from which the loss is computed.
};

class Forecaster : public nn::Module {
 public:
  virtual Forecast forward(const Batch& batch) const = 0;
};

/// What differs between the models: their inputs, network and loss. Thread-safe.
///
/// Each term of the loss is the sum with the term's name, divided by its `divisor`. The divisor is "samples", one of
/// `counts`, or another sum that the forward pass returns.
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

/// Initialises sequence convolutions by He et al.'s rule for the fan-out, other linear weights with the standard
/// deviation 0.02, and their biases with zero.
void initialise_as_devkit(nn::Module& model);

}  // namespace lockstep::forecasting
