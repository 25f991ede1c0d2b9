#include "lib/families/fields/plan.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"

namespace lockstep::fields {

Description Plan::describe() const {
  Description description{
      kFamilyName,
      {{"name", DType::uint8, 1}, {"group", DType::int64}, {"step", DType::int64}, {"latitudes", DType::float32, 1}}};
  // A chunk has all channels of 4,096 to 32,768 cells.
  const auto add_frames = [&](const char* name, std::span<const grids::VariableForm> variables) {
    Shape chunk(grid.size() + 1, std::array{4096, 64, 32}.at(grid.size() - 1));
    chunk[0] = std::ssize(channel_names(variables));
    description.fields.push_back({name, DType::float32, static_cast<int>(chunk.size()), chunk});
  };
  add_frames("inputs", inputs);
  if (has_numbers()) description.fields.push_back({"targets", DType::float32, 1});
  if (!has_numbers() && !is_series()) add_frames("targets", targets);

  Json& json = description.attributes = {{"task", task},
                                         {"axes", axes},
                                         {"grid", grid},
                                         {"periodic", is_periodic},
                                         {"latitude_axis", latitude_axis},
                                         {"interval", interval},
                                         {"input_mean", of_inputs.mean},
                                         {"input_std", of_inputs.deviation},
                                         {"target_mean", of_targets.mean},
                                         {"target_std", of_targets.deviation},
                                         {"has_missing_targets", has_missing_targets},
                                         {"fills_gaps", fills_gaps}};
  for (const grids::VariableForm& form : inputs) json["inputs"].push_back(form.to_json());
  for (const grids::VariableForm& form : targets) json["targets"].push_back(form.to_json());
  return description;
}

Plan Plan::of(const Description& description) try {
  const Json& json = description.attributes;
  Plan plan{json.at("task"),
            {},
            {},
            json.at("axes"),
            json.at("grid"),
            json.at("periodic"),
            json.at("latitude_axis"),
            json.at("interval"),
            {json.at("input_mean"), json.at("input_std")},
            {json.at("target_mean"), json.at("target_std")},
            json.at("has_missing_targets"),
            json.at("fills_gaps")};
  for (const Json& form : json.at("inputs")) plan.inputs.push_back(grids::VariableForm::from_json(form));
  for (const Json& form : json.at("targets")) plan.targets.push_back(grids::VariableForm::from_json(form));
  return plan;
} catch (const Json::exception& error) {
  bad_input("the data's attributes do not describe fields; pack it with trainer pack fields ({})", error.what());
}

std::vector<std::string> channel_names(std::span<const grids::VariableForm> variables) {
  std::vector<std::string> names;
  for (const grids::VariableForm& variable : variables)
    std::ranges::move(variable.channel_names(), std::back_inserter(names));
  return names;
}

Record make_record(const std::string& name, int64_t group, int64_t step, std::span<const float> latitudes) {
  const ByteView bytes = bytes_of(latitudes);
  return {Array::of_text(name),
          Array::of_integer(group),
          Array::of_integer(step),
          {DType::float32, {std::ssize(latitudes)}, {bytes.begin(), bytes.end()}}};
}

at::Tensor view_of(Array& array) { return at::from_blob(array.bytes.data(), array.shape, at::kFloat); }

}  // namespace lockstep::fields
