#pragma once

// A network on rows whose only contact is within their segment (see segments.h), given as a list of steps. The tuned
// kernel takes a few segments at a time through all of them, so that no gradient leaves the cache, and it stores only
// what products gave. The reference runs them one after the other.

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

namespace lockstep::ops {

class RowProgram {
 public:
  /// A step's result: a row for each row of the input, or one for each segment.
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

  /// `bias` may be undefined. Each row also gets its segment's row of `of_segment`. A map of the input never runs in a
  /// lower precision.
  Value linear(Value in, const at::Tensor& weight, const at::Tensor& bias, std::optional<Value> of_segment = {});
  /// As row_norm().
  Value norm(Value in, const at::Tensor& weight, const at::Tensor& bias, bool relu, std::optional<Value> residual = {});
  /// As segment_max().
  Value maximum(Value in);
  /// As segment_attention().
  Value attention(Value packed, int64_t heads);
  /// base + relu(in)
  Value add_rectified(Value base, Value in);

  struct Inputs {
    at::Tensor rows;  ///< [rows, input_width]
    at::Tensor segments;
    at::Tensor owners;  ///< int64 [rows]: each row's segment. Needed only with an `of_segment`.
  };
  /// The last step's result. Differentiable.
  at::Tensor run(const Inputs& in) const;
  at::Tensor run_reference(const Inputs& in) const;

 private:
  Value append(Step step);
  bool suits_tiles(const at::Tensor& rows) const;
  at::Tensor run_in_tiles(const Inputs& in) const;

  std::vector<Step> steps_;
};

}  // namespace lockstep::ops
