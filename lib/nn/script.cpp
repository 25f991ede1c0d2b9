#include "lib/nn/script.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"

namespace lockstep::nn {
namespace {

/// The module that holds the tensor of this dotted key, and the tensor's own name.
std::pair<torch::nn::Module*, std::string> holder_of(torch::nn::Module& owner, const std::string& key) {
  const size_t dot = key.find('.');
  if (dot == std::string::npos) return {&owner, key};
  const std::string first = key.substr(0, dot);
  if (!owner.named_children().contains(first)) owner.register_module(first, std::make_shared<torch::nn::Module>());
  return holder_of(*owner.named_children()[first], key.substr(dot + 1));
}

/// TorchScript puts the cause after its traceback.
std::string last_line(std::string_view message) {
  message = trim(message);
  return std::string(message.substr(message.rfind('\n') + 1));
}

}  // namespace

void ScriptSettings::declare(Schema& schema) {
  schema.add("model.file", file, "The TorchScript file, written by torch.jit.save, that model.arch=script trains")
      .may_change_on_resume();
  schema.add("model.file_hash", hash,
             "The hash of model.file, filled in automatically so that a run cannot resume with another model");
}

void ScriptSettings::resolve(const std::string& arch) {
  if (arch == kScriptArch && file.empty()) bad_input("model.arch is script, which needs a model.file");
  if (arch != kScriptArch && !file.empty()) bad_input("model.file is set, but model.arch is {}, not script", arch);
  hash = file.empty() ? "" : to_hex(hash_text(with_context("model.file", [&] { return read_file(file); })));
}

std::shared_ptr<Script> Script::attach(torch::nn::Module& owner, const std::string& file) {
  const auto script = owner.register_module("(script)", std::make_shared<Script>());
  script->file_ = file;
  try {
    script->module_ = std::make_shared<torch::jit::Module>(torch::jit::load(file, at::kCPU));
  } catch (const std::exception& error) {
    const auto* const of_torch = dynamic_cast<const c10::Error*>(&error);
    bad_input("model.file: {} is not a TorchScript module; save torch.jit.script(model) with torch.jit.save ({})", file,
              last_line(of_torch != nullptr ? of_torch->what_without_backtrace() : error.what()));
  }
  for (const auto& [key, tensor] : script->module_->named_parameters()) {
    const auto [holder, name] = holder_of(owner, key);
    holder->register_parameter(name, tensor, tensor.requires_grad());
    if (tensor.requires_grad() && !script->first_weight_.defined()) script->first_weight_ = tensor;
  }
  for (const auto& [key, tensor] : script->module_->named_buffers()) {
    const auto [holder, name] = holder_of(owner, key);
    holder->register_buffer(name, tensor);
    // Floating-point buffers may be running statistics, and an integer scalar may count batches.
    if (tensor.is_floating_point() || (tensor.dim() == 0 && tensor.scalar_type() == at::kLong))
      script->state_.add(tensor);
  }
  if (!script->first_weight_.defined()) bad_input("model.file: {} has no parameter to train; was it frozen?", file);
  script->train(true);
  return script;
}

std::shared_ptr<Script> Script::in(const torch::nn::Module& model) {
  for (const auto& child : model.children()) {
    if (auto script = std::dynamic_pointer_cast<Script>(child)) return script;
  }
  return nullptr;
}

void Script::train(bool on) {
  Module::train(on);
  module_->train(on);
}

at::Tensor Script::run(const at::Tensor& input) const try {
  // TorchScript's graph optimiser rewrites the graph after a few passes, so a resumed run would round differently.
  const torch::jit::GraphOptimizerEnabledGuard as_written(false);
  // contiguous() would leave a one-channel image in the channels-last layout, which the layers would then keep.
  c10::IValue result = module_->forward({input.clone(at::MemoryFormat::Contiguous)});
  if (result.isGenericDict() && result.toGenericDict().contains("out")) result = result.toGenericDict().at("out");
  if (result.isTuple() && result.toTupleRef().size() > 0) result = c10::IValue(result.toTupleRef().elements()[0]);
  if (result.isTensorList() && !result.toTensorList().empty()) result = result.toTensorList().get(0);
  if (!result.isTensor()) bad_input("it returns a {}, not a tensor", result.tagKind());
  return result.toTensor();
} catch (const c10::OutOfMemoryError&) {
  throw;
} catch (const std::exception& error) {
  const auto* const of_torch = dynamic_cast<const c10::Error*>(&error);
  const std::string cause = last_line(of_torch != nullptr ? of_torch->what_without_backtrace() : error.what());
  if (cause.find("out of memory") != std::string::npos) fail("{}", cause);
  bad_input("model.file: {} fails on an input of {}: {}", file_, input.sizes().vec(), cause);
}

at::Tensor Script::forward(const at::Tensor& input, const at::Tensor& keys, at::IntArrayRef expected) {
  if (is_training()) {
    if (keys.defined()) at::manual_seed(keys[0].item<int64_t>());
    state_.save();
  }
  const at::Tensor output = run(input);
  if (is_training()) {
    if (observed.defined() && at::GradMode::is_enabled()) state_.record(input.size(0), observed, observed_weight);
    state_.restore();
  }

  if (!std::ranges::equal(output.sizes(), expected,
                          [](int64_t found, int64_t wanted) { return wanted < 0 || found == wanted; })) {
    bad_input("model.file: {} gives {} for an input of {}, but the data needs {}{}", file_, output.sizes().vec(),
              input.sizes().vec(), expected.vec(), expected.back() < 0 ? ", where -1 is any size" : "");
  }
  return output;
}

int64_t Script::buffer_values() const { return state_.values(); }

void Script::commit() { state_.apply(observed, observed_weight); }

}  // namespace lockstep::nn
