#include "lib/family/predictor.h"

#include <ATen/ATen.h>

#include <cmath>

namespace lockstep {

std::optional<Path> PredictionSample::further_output(std::string_view ending) const {
  for (size_t i = 1; i < outputs.size(); ++i) {
    if (outputs[i].native().ends_with(ending)) return outputs[i];
  }
  return std::nullopt;
}

std::vector<std::string> Predictor::outputs_of_packed(const Path& /*name*/) const {
  bad_input("this family cannot predict a packed split; name the files that it was packed from");
}

std::string Predictor::predict_files(std::span<const Path> inputs, std::span<const Path> outputs) const {
  PredictionSample sample{
      .name = inputs[0], .inputs = {inputs.begin(), inputs.end()}, .outputs = {outputs.begin(), outputs.end()}};
  sample.loaded = read(sample);
  return predict({&sample, 1}).front();
}

void declare_pictures(Schema& schema, bool& pictures) {
  schema.add("predict.pictures", pictures, "Whether trainer predict draws a PNG picture of each prediction");
}

at::Tensor average_as_probabilities(const std::vector<at::Tensor>& logits, int64_t class_axis) {
  if (logits.size() == 1) return logits.front();
  at::Tensor sum = logits.front().log_softmax(class_axis);
  for (const at::Tensor& further : std::span(logits).subspan(1)) sum = sum.logaddexp(further.log_softmax(class_axis));
  return sum - std::log(static_cast<double>(logits.size()));
}

}  // namespace lockstep
