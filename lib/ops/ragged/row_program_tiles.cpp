// The tuned kernel of row_program.h.

#include <ATen/ATen.h>

#include <span>

#include "lib/ops/bf16/layout_simd.h"
#include "lib/ops/bf16/tile_matrices.h"
#include "lib/ops/gemm/dense_simd.h"
#include "lib/ops/gemm/matmul_simd.h"
#include "lib/ops/ragged/attention.h"
#include "lib/ops/ragged/rows_simd.h"
#include "lib/ops/row_program.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/support/padding.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Kind = RowProgram::Kind;
using Step = RowProgram::Step;
using Value = RowProgram::Value;

constexpr int64_t kTileRows = 128;  // A tile is larger only if a single segment has more rows.

/// The program's steps, and the division of the rows into tiles of whole segments. The steps' results are padded to
/// whole vectors. Their weights are padded with zeros, so the padding never reaches other columns.
struct Plan {
  Plan(std::vector<Step> all_steps, const at::Tensor& segments, int64_t rows, bool in_bf16)
      : steps(std::move(all_steps)), in_bf16(in_bf16) {
    for (Step& step : steps) {
      true_widths.push_back(step.width);
      if (step.kind != Kind::input) step.width = padded_width(step.width);
    }
    constexpr int64_t kFewestRows = 32;
    const int64_t tile_rows = std::clamp(rows / at::get_num_threads(), kFewestRows, kTileRows);
    const auto table = segments.accessor<int64_t, 2>();
    for (int64_t i = 0; i < table.size(0); ++i) starts.push_back(table[i][0]);
    starts.push_back(rows);
    for (int64_t i = 0; i < table.size(0); ++i) {
      if (tiles.empty() || starts[i + 1] - starts[tiles.back()] > tile_rows) tiles.push_back(i);
      most_rows = std::max(most_rows, starts[i + 1] - starts[tiles.back()]);
    }
    tiles.push_back(table.size(0));
    shares = std::min<int64_t>(std::ssize(tiles) - 1, at::get_num_threads());
  }

  at::Tensor whole(const Step& step, at::ScalarType type) const {
    return at::empty({step.is_of_segments ? tiles.back() : starts.back(), step.width}, type);
  }

  simd::NormExtent norm_extent(Value value, int64_t rows) const {
    return {rows, true_widths[value], true_widths[value], steps[value].width - true_widths[value]};
  }

  bool multiplies_in_bf16(const Step& step) const {
    return in_bf16 && step.kind == Kind::linear && step.in != RowProgram::kInput;
  }

  /// Whether to store a step's result for the backward pass. The others are cheaper to recompute than to store and
  /// reload. A layer on the program's input must keep its precision, so in bfloat16 it is recomputed too.
  bool is_worth_keeping(const Step& step) const {
    return step.kind == Kind::attention || (in_bf16 ? multiplies_in_bf16(step) : step.kind == Kind::linear);
  }

  /// Calls body(share, first tile, end tile) for each thread's share of the tiles. The shares do not depend on timing.
  template <class Body>
  void for_each_share(const Body& body) const {
    ops::for_each_share(std::ssize(tiles) - 1, shares, body);
  }

  std::vector<Step> steps;
  bool in_bf16;
  std::vector<int64_t> true_widths;
  std::vector<int64_t> starts;  ///< Each segment's first row, and then the end.
  std::vector<int64_t> tiles;   ///< Each tile's first segment, and then the end.
  int64_t most_rows = 0;
  int64_t shares = 0;
};

/// The weights of the linear steps, in the form that one pass multiplies by.
struct Weights {
  enum class Direction { forward, backward };

  Weights(const Plan& plan, Direction direction) : turned(plan.steps.size()), packed(plan.steps.size()) {
    for (Value value = 0; value < plan.steps.size(); ++value) {
      const Step& step = plan.steps[value];
      if (plan.multiplies_in_bf16(step)) {
        packed[value].emplace(direction == Direction::forward ? step.weight : step.weight.t());
      } else if (step.kind == Kind::linear && (direction == Direction::forward || !plan.is_worth_keeping(step))) {
        turned[value] = step.weight.t().contiguous();
      }
    }
  }

  variable_list turned;  ///< [inputs, outputs], for the steps whose results the pass computes in float32.
  std::vector<std::optional<bf16::PackedMatrix>> packed;
};

/// One thread's values of one tile.
class Tile {
 public:
  /// `kept` has a full-size tensor for the input, and for every other step whose result is stored. A result that is
  /// stored in bfloat16 also has a float32 copy here.
  Tile(const Plan& plan, const variable_list& kept) : plan_(plan), kept_(kept) {
    for (Value value = 0; value < plan.steps.size(); ++value) {
      const Step& step = plan.steps[value];
      const int64_t notes = step.kind == Kind::norm ? 2 : step.kind == Kind::maximum ? step.width : 0;
      scratch_.push_back(at::empty({is_in_place(value) ? 0 : plan.most_rows, step.width}, at::kFloat));
      if (plan.true_widths[value] < step.width) scratch_.back().zero_();  // A norm does not write the padding.
      notes_.push_back(at::empty({plan.most_rows, notes}, step.kind == Kind::norm ? at::kFloat : at::kInt));
    }
  }

  void move_to(int64_t tile) {
    first_segment_ = plan_.tiles[tile];
    starts_ = std::span(plan_.starts).subspan(first_segment_, plan_.tiles[tile + 1] - first_segment_ + 1);
  }

  int64_t rows(const Step& step) const {
    return step.is_of_segments ? std::ssize(starts_) - 1 : starts_.back() - starts_.front();
  }
  /// Returns this tile's part of `whole`, a tensor shaped like the full result of `step`.
  float* within(const at::Tensor& whole, const Step& step) const { return floats(whole, offset(step)); }
  float* operator[](Value value) const {
    return is_in_place(value) ? within(kept_[value], plan_.steps[value]) : floats(scratch_[value]);
  }
  simd::NormOperands norm_operands(Value value) const {
    return {(*this)[plan_.steps[value].in], floats(plan_.steps[value].weight), floats(notes_[value])};
  }
  int32_t* winners(Value maximum) const { return notes_[maximum].data_ptr<int32_t>(); }

  /// Calls body(segment, its first row, its length), both counted within the tile.
  template <class Body>
  void for_each_segment(const Body& body) const {
    for (int64_t i = 0; i + 1 < std::ssize(starts_); ++i) body(i, starts_[i] - starts_[0], starts_[i + 1] - starts_[i]);
  }

  /// Rounds a result that is kept in bfloat16 and stores it. Later steps get the rounded values, as they will when the
  /// backward pass recomputes them.
  void store(Value value) const {
    if (!kept_[value].defined() || is_in_place(value)) return;
    const Step& step = plan_.steps[value];
    simd::convert((*this)[value], rows(step) * step.width, values_of<simd::Bf16>(kept_[value], offset(step)));
    load(value);
  }

  /// Makes a kept result available.
  void load(Value value) const {
    if (is_in_place(value)) return;
    const Step& step = plan_.steps[value];
    simd::convert(values_of<simd::Bf16>(kept_[value], offset(step)), rows(step) * step.width, (*this)[value]);
  }

  void compute(Value value, const Weights& weights) const {
    const Step& step = plan_.steps[value];
    const int64_t width = step.width;
    const int64_t count = rows(step);
    const float* const in = (*this)[step.in];
    const float* const added = step.added ? (*this)[*step.added] : nullptr;
    float* const out = (*this)[value];
    switch (step.kind) {
      case Kind::input:
        return;
      case Kind::linear: {
        if (const auto& packed = weights.packed[value]) {
          packed->apply({in, count, step.weight.size(1)}, {out, count, width}, floats(step.bias));
        } else {
          const size_t depth = step.weight.size(1);
          const size_t columns = width;
          simd::multiply({size_t(count), depth, columns, in, depth, 1, floats(weights.turned[value]), columns, out,
                          columns, false});
          if (step.bias.defined()) simd::shift_and_activate({count, width, width}, floats(step.bias), 1, out);
        }
        if (added == nullptr) return;
        return for_each_segment([&](int64_t i, int64_t first, int64_t length) {
          simd::shift_and_activate({length, width, width}, added + i * width, 1, out + first * width);
        });
      }
      case Kind::norm:
        return simd::normalise_rows(plan_.norm_extent(value, count), norm_operands(value), floats(step.bias), added,
                                    step.relu, out);
      case Kind::maximum:
        return for_each_segment([&](int64_t i, int64_t first, int64_t length) {
          simd::max_of_rows(in + first * width, length, width, out + i * width, winners(value) + i * width);
        });
      case Kind::attention:
        return for_each_segment([&](int64_t /*i*/, int64_t first, int64_t length) {
          attend({in + 3 * first * width, length, width, step.heads}, out + first * width);
        });
      case Kind::add_rectified:
        return simd::add_rectified(added, in, count * width, out);
    }
  }

 private:
  bool is_in_place(Value value) const { return kept_[value].defined() && !is_bf16(kept_[value]); }
  int64_t offset(const Step& step) const {
    return (step.is_of_segments ? first_segment_ : starts_.front()) * step.width;
  }

  const Plan& plan_;
  const variable_list& kept_;
  variable_list scratch_;
  variable_list notes_;  // Extra state for the backward pass: a norm's moments, or the rows that had the maximum.
  int64_t first_segment_ = 0;
  std::span<const int64_t> starts_;
};

/// Runs the backward pass over one thread's tiles. A gradient holds a buffer only until its step has propagated it.
class Backward {
 public:
  /// For each step, `sums` points to the accumulator of its parameter gradients: [weight rows and then the bias,
  /// width].
  Backward(const Plan& plan, const Weights& weights, const Tile& tile, std::vector<float*> sums)
      : plan_(plan),
        steps_(plan.steps),
        weights_(weights),
        tile_(tile),
        sums_(std::move(sums)),
        gradients_(steps_.size()) {
    for (const Step& step : steps_) buffer_floats_ = std::max(buffer_floats_, plan.most_rows * step.width);
  }

  void run(const at::Tensor& of_result) {
    const Step& last = steps_.back();
    gradients_.back() = take_buffer();
    std::copy_n(tile_.within(of_result, last), tile_.rows(last) * last.width, gradients_.back());
    for (Value value = steps_.size() - 1; value != RowProgram::kInput; --value) {
      if (float* const gradient = std::exchange(gradients_[value], nullptr)) pass_on(value, gradient);
    }
  }

 private:
  float* take_buffer() {
    if (free_.empty()) return floats(buffers_.emplace_back(at::empty({buffer_floats_}, at::kFloat)));
    float* const buffer = free_.back();
    free_.pop_back();
    return buffer;
  }

  float* take_zeros(const Step& step) {
    float* const buffer = take_buffer();
    std::fill_n(buffer, tile_.rows(step) * step.width, 0.0F);
    return buffer;
  }

  /// Adds `buffer` to the gradient of `value`, and takes ownership of the buffer.
  void add_to_gradient(Value value, float* buffer) {
    if (gradients_[value] == nullptr) {
      gradients_[value] = buffer;
      return;
    }
    simd::add_to(gradients_[value], buffer, tile_.rows(steps_[value]) * steps_[value].width);
    free_.push_back(buffer);
  }

  /// Propagates `gradient` through the step `value`, and takes ownership of its buffer.
  void pass_on(Value value, float* gradient) {
    const Step& step = steps_[value];
    const int64_t width = step.width;
    const int64_t count = tile_.rows(step);
    switch (step.kind) {
      case Kind::input:
        break;
      case Kind::linear:
        pass_through_linear(value, gradient);
        break;
      case Kind::norm: {
        const simd::NormExtent extent = plan_.norm_extent(value, count);
        float* const of_input = extent.padding > 0 ? take_zeros(step) : take_buffer();
        simd::normalise_rows_backward(extent, tile_.norm_operands(value),
                                      {step.relu ? tile_[value] : nullptr, gradient, of_input,
                                       step.added && step.relu ? gradient : nullptr, sums_[value]});
        add_to_gradient(step.in, of_input);
        if (step.added) return add_to_gradient(*step.added, gradient);
        break;
      }
      case Kind::maximum:
        if (gradients_[step.in] == nullptr) gradients_[step.in] = take_zeros(steps_[step.in]);
        tile_.for_each_segment([&](int64_t i, int64_t first, int64_t /*length*/) {
          const int32_t* const rows = tile_.winners(value) + i * width;
          float* const to = gradients_[step.in] + first * width;
          for (int64_t c = 0; c < width; ++c) to[rows[c] * width + c] += gradient[i * width + c];
        });
        break;
      case Kind::attention: {
        float* const of_packed = take_buffer();
        tile_.for_each_segment([&](int64_t /*i*/, int64_t first, int64_t length) {
          attend_backward({tile_[step.in] + 3 * first * width, length, width, step.heads}, gradient + first * width,
                          of_packed + 3 * first * width);
        });
        add_to_gradient(step.in, of_packed);
        break;
      }
      case Kind::add_rectified: {
        float* const passed = take_buffer();
        simd::pass_where_positive(tile_[step.in], gradient, count * width, passed);
        add_to_gradient(step.in, passed);
        return add_to_gradient(step.added.value(), gradient);
      }
    }
    free_.push_back(gradient);
  }

  void pass_through_linear(Value value, const float* gradient) {
    const Step& step = steps_[value];
    const int64_t width = step.width;
    const size_t count = tile_.rows(step);
    const size_t inputs = steps_[step.in].width;
    const size_t outputs = width;
    if (step.bias.defined()) simd::add_rows(gradient, tile_.rows(step), width, sums_[value] + inputs * outputs);
    if (step.added) {
      float* const of_added = take_zeros(steps_[*step.added]);
      tile_.for_each_segment([&](int64_t i, int64_t first, int64_t length) {
        simd::add_rows(gradient + first * width, length, width, of_added + i * width);
      });
      add_to_gradient(*step.added, of_added);
    }
    const std::optional<bf16::PackedMatrix>& packed = weights_.packed[value];
    const bf16::Matrix of_output(gradient, tile_.rows(step), width);
    if (packed) {
      bf16::add_transposed_product({tile_[step.in], of_output.rows, steps_[step.in].width}, of_output, sums_[value]);
    } else {
      simd::multiply(
          {inputs, count, outputs, tile_[step.in], 1, inputs, gradient, outputs, sums_[value], outputs, true});
    }
    if (step.in == RowProgram::kInput) return;
    float*& of_input = gradients_[step.in];
    const bool adds = of_input != nullptr;
    if (!adds) of_input = take_buffer();
    if (!packed) {
      simd::multiply(
          {count, outputs, inputs, gradient, outputs, 1, floats(step.weight), inputs, of_input, inputs, adds});
    } else if (adds) {
      packed->add_to(of_output, of_input);
    } else {
      packed->apply(of_output, {of_input, of_output.rows, steps_[step.in].width});
    }
  }

  const Plan& plan_;
  const std::vector<Step>& steps_;
  const Weights& weights_;
  const Tile& tile_;
  std::vector<float*> sums_;
  std::vector<float*> gradients_;
  int64_t buffer_floats_ = 0;
  variable_list buffers_;
  std::vector<float*> free_;
};

struct TiledProgram : torch::autograd::Function<TiledProgram> {
  /// `parameters` are the plan's weights and biases in order, passed so that autograd tracks them.
  static at::Tensor forward(AutogradContext* context, at::TensorList /*parameters*/, const at::Tensor& input,
                            const std::shared_ptr<const Plan>& plan, bool is_training) {
    const std::vector<Step>& steps = plan->steps;
    variable_list kept(steps.size());
    kept[RowProgram::kInput] = input;
    for (Value value = 0; value < steps.size(); ++value) {
      if (is_training && plan->is_worth_keeping(steps[value]))
        kept[value] = plan->whole(steps[value], plan->in_bf16 ? at::kBFloat16 : at::kFloat);
    }
    const Weights weights(*plan, Weights::Direction::forward);
    const Step& last = steps.back();
    at::Tensor result = plan->whole(last, at::kFloat);
    plan->for_each_share([&](int64_t /*share*/, int64_t begin, int64_t end) {
      Tile tile(*plan, kept);
      for (int64_t i = begin; i < end; ++i) {
        tile.move_to(i);
        for (Value value = 0; value < steps.size(); ++value) {
          tile.compute(value, weights);
          tile.store(value);
        }
        std::copy_n(tile[steps.size() - 1], tile.rows(last) * last.width, tile.within(result, last));
      }
    });
    context->save_for_backward(kept);
    keep_for_backward(*context, plan);
    return result;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const Plan& plan = *kept_for_backward<Plan>(*context);
    const std::vector<Step>& steps = plan.steps;
    const variable_list kept = context->get_saved_variables();
    const at::Tensor of_result = grads[0].contiguous();
    const Weights weights(plan, Weights::Direction::backward);
    variable_list sums;
    for (const Step& step : steps) {
      const int64_t rows = step.kind == Kind::linear ? steps[step.in].width : 1;
      sums.push_back(step.weight.defined() ? at::zeros({plan.shares, rows + 1, step.width}, at::kFloat) : at::Tensor());
    }
    plan.for_each_share([&](int64_t share, int64_t begin, int64_t end) {
      std::vector<float*> own_sums;
      for (const at::Tensor& sum : sums) own_sums.push_back(floats(sum, sum.defined() ? share * sum.stride(0) : 0));
      Tile tile(plan, kept);
      Backward backward(plan, weights, tile, std::move(own_sums));
      for (int64_t i = begin; i < end; ++i) {
        tile.move_to(i);
        for (Value value = 0; value < steps.size(); ++value)
          kept[value].defined() ? tile.load(value) : tile.compute(value, weights);
        backward.run(of_result);
      }
    });

    variable_list results;
    for (Value value = 0; value < steps.size(); ++value) {
      if (!sums[value].defined()) continue;
      const at::Tensor total = sums[value].sum(0);
      results.push_back(steps[value].kind == Kind::linear ? total.slice(0, 0, -1).t() : total[0]);
      if (steps[value].bias.defined()) results.push_back(total[-1]);
    }
    results.resize(results.size() + 3);
    return results;
  }
};

}  // namespace

at::Tensor RowProgram::run_in_tiles(const Inputs& in) const {
  auto plan = std::make_shared<Plan>(steps_, in.segments, in.rows.size(0), multiplies_in_bf16(in.rows));
  variable_list parameters;
  for (Step& step : plan->steps) {
    if (step.kind == Kind::linear)
      step.weight = step.in == kInput ? pad_rows(step.weight.t()).t() : pad_matrices(step.weight);
    if (step.kind == Kind::norm) step.weight = pad_rows(step.weight);
    if (step.bias.defined()) step.bias = pad_rows(step.bias);
    for (at::Tensor* const parameter : {&step.weight, &step.bias}) {
      if (!parameter->defined()) continue;
      parameters.push_back(*parameter);
      *parameter = parameter->detach().contiguous();
    }
  }
  const at::Tensor result = TiledProgram::apply(at::TensorList(parameters), in.rows.contiguous(),
                                                std::shared_ptr<const Plan>(plan), at::GradMode::is_enabled());
  return without_padding(result, steps_.back().width);
}

}  // namespace lockstep::ops
