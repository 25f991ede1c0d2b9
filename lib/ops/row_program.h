#pragma once

// A small network, given as a list of steps, in which rows interact only within their segment (see segments.h). The
// tuned kernel runs all steps on a few segments at a time, so that intermediate gradients stay in the cache, and it
// stores only the results of linear and attention steps. The reference runs each step on all rows in turn.

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

namespace lockstep::ops {

class RowProgram {
 public:
  /// A handle to a step's result, which has a row for each input row or a row for each segment.
  using Value = size_t;
  static constexpr Value kInput = 0;

  enum class Kind { input, linear, norm, maximum, attention, add_rectified };
  struct Step {
    Kind kind = Kind::input;
    int64_t width = 0;
    bool is_of_segments = false;
    Value in = kInput;
    std::optional<Value> added;
    at::Tensor weight;
    at::Tensor bias;
    bool relu = false;
    int64_t heads = 1;
  };

  explicit RowProgram(int64_t input_width) : steps_{{.width = input_width}} {}

  /// Adds a linear layer. `bias` may be undefined. If `of_segment` is given, its row for each segment is added to all
  /// rows of that segment. A layer applied directly to the program's input never runs in reduced precision.
  Value linear(Value in, const at::Tensor& weight, const at::Tensor& bias, std::optional<Value> of_segment = {});
  /// Adds a step that computes row_norm().
  Value norm(Value in, const at::Tensor& weight, const at::Tensor& bias, bool relu, std::optional<Value> residual = {});
  /// Adds a step that computes segment_max().
  Value maximum(Value in);
  /// Adds a step that computes segment_attention().
  Value attention(Value packed, int64_t heads);
  /// Adds a step that computes base + relu(in).
  Value add_rectified(Value base, Value in);

  struct Inputs {
    at::Tensor rows;  ///< [rows, input_width]
    at::Tensor segments;
    at::Tensor owners;  ///< int64 [rows]: each row's segment. Needed only with an `of_segment`.
  };
  /// Runs the program and returns the last step's result. Differentiable.
  at::Tensor run(const Inputs& in) const;
  at::Tensor run_reference(const Inputs& in) const;

 private:
  Value append(Step step);
  bool suits_tiles(const at::Tensor& rows) const;
  at::Tensor run_in_tiles(const Inputs& in) const;

  std::vector<Step> steps_;
};

}  // namespace lockstep::ops
