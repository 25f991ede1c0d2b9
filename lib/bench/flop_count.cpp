#include "lib/bench/flop_count.h"

#include <ATen/record_function.h>

#include "lib/ops/tuning.h"

namespace lockstep {
namespace {

thread_local double multiply_adds = 0;

/// The multiply-adds for one element of an operation's result.
struct Depth : at::ObserverContext {
  explicit Depth(int64_t terms) : terms(terms) {}
  int64_t terms;
};

std::unique_ptr<at::ObserverContext> begin_operation(const at::RecordFunction& call) {
  const std::string_view name = call.name();
  const auto argument = [&](size_t i) { return call.inputs()[i].toTensor(); };
  if (name == "aten::mm" || name == "aten::bmm") return std::make_unique<Depth>(argument(0).size(-1));
  if (name == "aten::addmm" || name == "aten::baddbmm") return std::make_unique<Depth>(argument(1).size(-1));
  if (name == "aten::convolution") return std::make_unique<Depth>(argument(1).numel() / argument(1).size(0));
  return nullptr;
}

void end_operation(const at::RecordFunction& call, at::ObserverContext* context) {
  if (context == nullptr || call.outputs().empty()) return;
  multiply_adds += static_cast<double>(call.outputs()[0].toTensor().numel() * static_cast<Depth*>(context)->terms);
}

}  // namespace

double count_training_flop(FamilyModel& model, const Batch& batch) {
  const bool were_tuned = ops::are_tuned_kernels_enabled();
  ops::enable_tuned_kernels(false);
  multiply_adds = 0;
  const at::CallbackHandle watch = at::addThreadLocalCallback(at::RecordFunctionCallback(begin_operation, end_operation)
                                                                  .needsInputs(true)
                                                                  .needsOutputs(true)
                                                                  .scopes({at::RecordScope::FUNCTION}));
  model.rehearse(batch);
  at::removeCallback(watch);
  ops::enable_tuned_kernels(were_tuned);
  return 3 * 2 * multiply_adds / static_cast<double>(batch.samples);
}

}  // namespace lockstep
