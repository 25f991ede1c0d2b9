#include "lib/nn/script.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include <sstream>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/mapped_file.h"
#include "lib/core/text.h"
#include "lib/nn/dotted_keys.h"

namespace lockstep::nn {
namespace {

/// TorchScript puts the cause after its traceback.
std::string last_line(std::string_view message) {
  message = trim(message);
  return std::string(message.substr(message.rfind('\n') + 1));
}

/// Returns the output that holds the logits, and adds the names of the others to `dropped`.
c10::IValue main_output(const c10::IValue& result, std::vector<std::string>& dropped) {
  if (result.isGenericDict() && result.toGenericDict().contains("out")) {
    for (const auto& entry : result.toGenericDict()) {
      if (entry.key().toStringRef() != "out") dropped.push_back(entry.key().toStringRef());
    }
    return main_output(result.toGenericDict().at("out"), dropped);
  }
  if (!result.isTuple() && !result.isList()) return result;
  const at::ArrayRef<c10::IValue> items =
      result.isTuple() ? result.toTupleRef().elements().asArrayRef() : result.toListRef();
  const auto fields = result.isTuple() ? result.toTupleRef().type<c10::TupleType>()->schema() : nullptr;
  for (size_t i = 1; i < items.size(); ++i) {
    if (!items[i].isNone()) dropped.push_back(fields ? fields->arguments().at(i).name() : std::to_string(i));
  }
  return items.empty() ? result : main_output(items[0], dropped);
}

}  // namespace

void ScriptSettings::declare(Schema& schema) {
  schema
      .add(
          "model.file", file,
          "The file of your own model: from lockstep_export.save or torch.export.save for model.arch=exported, or from "
          "torch.jit.save for model.arch=script")
      .may_change_on_resume();
  schema.add("model.file_hash", hash,
             "The hash of model.file, filled in automatically so that a run cannot resume with another model");
  schema
      .add("model.name", name,
           "The key under which --output files this model's throughput; unset means model.arch, which all of your own "
           "models share")
      .may_change_on_resume();
  schema.attach(kGraphAttachment, graph);
}

void ScriptSettings::resolve(const std::string& arch) {
  const bool needs_file = arch == kScriptArch || arch == kExportedArch;
  if (arch == kExportedArch && !graph.empty()) return;
  if (needs_file && file.empty()) bad_input("model.arch is {}, which needs a model.file", arch);
  if (!needs_file && !file.empty()) bad_input("model.file is set, but model.arch is {}, not exported or script", arch);
  hash = file.empty() ? "" : to_hex(with_context("model.file", [&] { return hash_bytes(MappedFile(file).bytes()); }));
}

void check_output_shape(const std::string& file, const at::Tensor& input, const at::Tensor& output,
                        at::IntArrayRef expected) {
  if (std::ranges::equal(output.sizes(), expected,
                         [](int64_t found, int64_t wanted) { return wanted < 0 || found == wanted; }))
    return;
  bad_input("model.file: {} gives {} for an input of {}, but the data needs {}{}", file, output.sizes().vec(),
            input.sizes().vec(), expected.vec(), expected.back() < 0 ? ", where -1 is any size" : "");
}

std::shared_ptr<Script> Script::attach(torch::nn::Module& owner, const std::string& file) {
  const auto script = owner.register_module("(script)", std::make_shared<Script>());
  script->file_ = file;
  try {
    std::istringstream bytes{std::string(MappedFile(file).text())};
    script->module_ = std::make_shared<torch::jit::Module>(torch::jit::load(bytes, at::kCPU));
  } catch (const std::exception& error) {
    const auto* const of_torch = dynamic_cast<const c10::Error*>(&error);
    bad_input(
        "model.file: {} is not a TorchScript module; save torch.jit.script(model) with torch.jit.save, or set "
        "model.arch=exported for a file from torch.export ({})",
        file, last_line(of_torch != nullptr ? of_torch->what_without_backtrace() : error.what()));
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

at::Tensor Script::run(const at::Tensor& input) try {
  // TorchScript's graph optimiser rewrites the graph after a few passes, so a resumed run would round differently.
  const torch::jit::GraphOptimizerEnabledGuard as_written(false);
  // contiguous() would leave a one-channel image in the channels-last layout, which the layers would then keep.
  std::vector<std::string> dropped;
  const c10::IValue result = main_output(module_->forward({input.clone(at::MemoryFormat::Contiguous)}), dropped);
  if (is_training()) dropped_outputs_ = dropped;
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
  check_output_shape(file_, input, output, expected);
  return output;
}

int64_t Script::buffer_values() const { return state_.values(); }

void Script::commit() { state_.apply(observed, observed_weight); }

}  // namespace lockstep::nn
