#include "app/inspect_model.h"

#include <fmt/ranges.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/graph/exported_model.h"

namespace lockstep {
namespace {

/// The sizes, with null for each that may change.
Json shape_of(const graph::Value& value) {
  Json shape = Json::array();
  for (const auto& [size, formula] : value.axes) shape.push_back(formula.empty() ? Json(size) : Json());
  return shape;
}

std::string show_shape(const graph::Value& value) {
  std::vector<std::string> sizes;
  for (const Json& size : shape_of(value)) sizes.push_back(size.is_null() ? "any" : to_text(size));
  return fmt::format("[{}]", fmt::join(sizes, ", "));
}

}  // namespace

Json inspect_exported_model(const Path& path, std::string_view bytes, Log& log) {
  const auto model = with_context(path, [&] {
    return std::make_shared<graph::ExportedModel>(graph::ModelFile::parse(bytes), graph::ExportedModel::Options{path});
  });
  int64_t parameters = 0;
  int64_t trained = 0;
  std::set<const c10::TensorImpl*> counted;
  for (const auto& [key, kind, values] : model->tensors()) {
    if (kind != graph::StoredTensor::Kind::parameter || !counted.insert(values.unsafeGetTensorImpl()).second) continue;
    parameters += values.numel();
    trained += values.requires_grad() ? values.numel() : 0;
  }
  const graph::Value* const target = model->example_target();
  const graph::Coverage coverage = model->coverage();
  log.info("{}: an exported model with {}, of which {} are trained", path.string(),
           format_count(parameters, "parameter"), format_count(trained));
  log.info("  it maps a batch {} to logits {}, and has {}", show_shape(model->example_batch()),
           show_shape(model->example_logits()),
           target != nullptr
               ? fmt::format("a loss for a target {} of {}", show_shape(*target), c10::toString(target->type))
               : "no loss");
  for (const std::string& warning : model->warnings()) log.warn("{}", warning);
  if (const auto& node = model->read_back())
    log.info("  it cannot be replayed as a CUDA graph: {} reads a value back from the GPU", *node);
  log.info("  a forward pass in training takes {} multiply-adds for a sample of {}",
           format_count(std::llround(coverage.multiply_adds)),
           at::IntArrayRef(model->example_batch().sizes()).slice(1).vec());
  log.info("  {} of that arithmetic runs on tuned kernels{}", coverage.tuned_percentage(),
           coverage.others.empty() ? "" : ", and the rest on LibTorch's:");
  Json others = Json::array();
  for (const auto& [name, calls, share, first_call] : coverage.others) {
    log.info("  {:8.3f}%  {}, {}{}{}", 100 * share, name, format_count(calls, "call"),
             calls > 1 && !first_call.empty() ? ", the first" : "", first_call);
    others.push_back({{"operator", name}, {"calls", calls}, {"share", share}});
  }
  return {{"kind", "model"},
          {"parameters", parameters},
          {"trained_parameters", trained},
          {"batch", shape_of(model->example_batch())},
          {"logits", shape_of(model->example_logits())},
          {"target", target != nullptr ? shape_of(*target) : Json()},
          {"multiply_adds", coverage.multiply_adds},
          {"tuned_share", coverage.tuned_share},
          {"untuned", others},
          {"warnings", model->warnings()}};
}

}  // namespace lockstep
