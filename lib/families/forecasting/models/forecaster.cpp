#include "lib/families/forecasting/models/forecaster.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/nn/rows.h"

namespace lockstep::forecasting {

void LossSettings::declare(Schema& schema) {
  schema
      .add("loss.modes", modes,
           "lanegcn only: the loss that ranks the modes; margin is the published one, and cross_entropy makes the "
           "modes' scores into probabilities")
      .one_of({"margin", "cross_entropy"});
  schema.add("loss.mode_weight", mode_weight, "lanegcn only: weight of the loss.modes term in the training loss")
      .at_least(0);
  schema
      .add("loss.mode_temperature", mode_temperature,
           "With loss.modes=cross_entropy: a mode's target probability falls by the factor e for each this many metres "
           "by which its end point misses; 0 gives all probability to the nearest mode")
      .at_least(0);
  schema.add("loss.other_actors", other_actors,
             "lanegcn only: train on the futures of all actors in a scene; false trains only on the agent's");
}

void ModelSettings::declare(Schema& schema) {
  constexpr double kWidest = 2048;
  schema.add("model.arch", arch, "Network architecture").one_of({"lanegcn", "vectornet"});
  schema
      .add("model.form", form,
           "Variant of the network's layers: paper follows the published paper; choose devkit to compare with the "
           "Python project Auto-Trajectory-Prediction-Devkit")
      .one_of({"paper", "devkit"});
  schema
      .add("model.future_steps", future_steps,
           "Number of future time steps to predict (0.1 s each in Argoverse); unset means all that the training data "
           "has")
      .at_least(2);
  schema.add("model.actor_width", actor_width, "lanegcn only: number of channels of each actor's features")
      .within(2, kWidest);
  schema.add("model.map_width", map_width, "lanegcn only: number of channels of each lane node's features")
      .within(2, kWidest);
  schema.add("model.modes", modes, "lanegcn only: number of alternative trajectories (modes) predicted for each actor")
      .within(1, 64);
  schema.add("model.angular", angular,
             "lanegcn only: add a loss on each actor's heading at the last predicted time step; the heading is not "
             "written to predictions");
  schema.add("model.from_constant_velocity", from_constant_velocity,
             "lanegcn only: predict each trajectory as offsets from driving on at the actor's recent velocity");
  loss.declare(schema);
  schema
      .add("model.width", width,
           "vectornet only: number of hidden channels; unset means 64, or 128 with model.form=devkit")
      .within(2, kWidest);
  schema.add("model.completion", completion,
             "vectornet with model.form=paper only: also train the model to reconstruct the features of a masked "
             "polyline (graph completion)");
  schema
      .add("model.pretrained", pretrained,
           "File of pretrained weights (safetensors or torch.save) that a new run starts from; unset means random "
           "initialisation")
      .may_change_on_resume();
}

void ModelSettings::resolve(const Horizon& horizon) {
  future_steps = future_steps.value_or(horizon.future);
  if (*future_steps > horizon.future)
    bad_input("model.future_steps is {}, but the scenes have only {} future steps", *future_steps, horizon.future);
  if (angular && (arch != "lanegcn" || *future_steps < 5))
    bad_input("model.angular needs model.arch=lanegcn, and at least 5 future steps");
  if (completion && (arch != "vectornet" || is_devkit()))
    bad_input("model.completion needs model.arch=vectornet and model.form=paper");
  if (loss.mode_temperature > 0 && loss.modes != "cross_entropy")
    bad_input("loss.mode_temperature needs loss.modes=cross_entropy");
  if (arch != "vectornet") return;
  if (from_constant_velocity || loss != LossSettings())
    bad_input("model.from_constant_velocity and the settings under loss need model.arch=lanegcn");
  width = width.value_or(is_devkit() ? 128 : 64);
  if (is_devkit() && *width % 2 != 0)
    bad_input("model.width is {}, but must be even, because it is split between two attention heads", *width);
}

void initialise_as_devkit(nn::Module& model) {
  const at::NoGradGuard no_gradients;
  for (const auto& module : model.modules(/*include_self=*/false)) {
    if (const auto* layer = module->as<nn::SequenceConvolution>())
      layer->weight.normal_(0, std::sqrt(2.0 / static_cast<double>(layer->weight.size(0) * layer->weight.size(2))));
    if (const auto* layer = module->as<nn::EdgeConvolution>()) layer->weight.normal_(0, 0.02);
    if (const auto* layer = module->as<nn::RowLinear>()) {
      layer->weight.normal_(0, 0.02);
      if (layer->bias.defined()) layer->bias.zero_();
    }
  }
}

}  // namespace lockstep::forecasting
