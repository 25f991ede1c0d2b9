#include "lib/ops/row_program.h"

#include <ATen/ATen.h>
#include <ATen/Context.h>

#include <algorithm>

#include "lib/ops/dense.h"
#include "lib/ops/row_norm.h"
#include "lib/ops/segments.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using Value = RowProgram::Value;

at::Tensor linear_with_all_digits(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const at::NoTF32Guard no_tf32;
  return linear(input.to(weight.scalar_type()), weight, bias);
}

}  // namespace

Value RowProgram::append(Step step) {
  const Step& in = steps_.at(step.in);
  if (step.kind != Kind::maximum) step.is_of_segments = in.is_of_segments;
  const bool needs_rows =
      step.kind == Kind::maximum || step.kind == Kind::attention || (step.kind == Kind::linear && step.added);
  bool fits = !(needs_rows && in.is_of_segments);
  if (step.kind == Kind::linear) fits &= step.weight.size(1) == in.width;
  if (step.kind == Kind::norm) fits &= step.weight.numel() == step.width && step.bias.defined();
  if (step.kind == Kind::attention) fits &= step.heads > 0 && in.width % (3 * step.heads) == 0;
  if (step.bias.defined()) fits &= step.bias.numel() == step.width;
  if (step.added) {
    const Step& added = steps_.at(*step.added);
    fits &= added.width == step.width && added.is_of_segments == (step.kind == Kind::linear || step.is_of_segments);
  }
  TORCH_CHECK(fits, "step ", steps_.size(), " of a row program does not fit the values that it takes");
  steps_.push_back(std::move(step));
  return steps_.size() - 1;
}

Value RowProgram::linear(Value in, const at::Tensor& weight, const at::Tensor& bias, std::optional<Value> of_segment) {
  return append(
      {.kind = Kind::linear, .width = weight.size(0), .in = in, .added = of_segment, .weight = weight, .bias = bias});
}

Value RowProgram::norm(Value in, const at::Tensor& weight, const at::Tensor& bias, bool relu,
                       std::optional<Value> residual) {
  return append({Kind::norm, steps_.at(in).width, false, in, residual, weight, bias, relu});
}

Value RowProgram::maximum(Value in) {
  return append({.kind = Kind::maximum, .width = steps_.at(in).width, .is_of_segments = true, .in = in});
}

Value RowProgram::attention(Value packed, int64_t heads) {
  return append({.kind = Kind::attention, .width = steps_.at(packed).width / 3, .in = packed, .heads = heads});
}

Value RowProgram::add_rectified(Value base, Value in) {
  return append({.kind = Kind::add_rectified, .width = steps_.at(in).width, .in = in, .added = base});
}

bool RowProgram::suits_tiles(const at::Tensor& rows) const {
  const auto suits = [](const Step& step) {
    const bool reads_input = (step.in == kInput && step.kind != Kind::linear) || step.added == kInput;
    // Other steps are padded at the end of their rows, but attention would need padding between its heads.
    return !reads_input && (step.kind != Kind::attention || step.width % (16 * step.heads) == 0) &&
           (!step.weight.defined() || (has_tuned_type(step.weight) && !is_bf16(step.weight)));
  };
  return (is_tuned_for(rows) || (multiplies_in_bf16(rows) && !is_bf16(rows))) && !rows.requires_grad() &&
         steps_.size() > 1 && std::all_of(steps_.begin() + 1, steps_.end(), suits);
}

at::Tensor RowProgram::run(const Inputs& in) const {
  TORCH_CHECK(in.rows.dim() == 2 && in.rows.size(1) == steps_[kInput].width, "a row program for ", steps_[kInput].width,
              " channels cannot take ", in.rows.sizes());
  return suits_tiles(in.rows) ? run_in_tiles(in) : run_reference(in);
}

at::Tensor RowProgram::run_reference(const Inputs& in) const {
  std::vector<at::Tensor> values;
  const auto compute = [&](const Step& step) -> at::Tensor {
    const at::Tensor added = step.added ? values[*step.added] : at::Tensor();
    switch (step.kind) {
      case Kind::input:
        return in.rows;
      case Kind::linear: {
        const at::Tensor mapped = step.in == kInput ? linear_with_all_digits(in.rows, step.weight, step.bias)
                                                    : ops::linear(values[step.in], step.weight, step.bias);
        return added.defined() ? mapped + added.index_select(0, in.owners) : mapped;
      }
      case Kind::norm:
        return row_norm({values[step.in], step.weight, step.bias, added, step.relu});
      case Kind::maximum:
        return segment_max(values[step.in], in.segments);
      case Kind::attention:
        return segment_attention(values[step.in], in.segments, step.heads);
      case Kind::add_rectified:
        return added + values[step.in].relu();
    }
    return {};
  };
  std::vector<size_t> last_reader(steps_.size());
  for (size_t i = 1; i < steps_.size(); ++i)
    last_reader[steps_[i].in] = last_reader[steps_[i].added.value_or(steps_[i].in)] = i;
  for (size_t i = 0; i < steps_.size(); ++i) {
    values.push_back(compute(steps_[i]));
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (last_reader[earlier] == i) values[earlier].reset();
    }
  }
  return values.back();
}

}  // namespace lockstep::ops
