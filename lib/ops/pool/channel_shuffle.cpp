#include "lib/ops/channel_shuffle.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/support/number_types.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Transposes the channels of each pixel, as a matrix with `rows` rows.
at::Tensor transpose_channels(const at::Tensor& given, int64_t rows) {
  constexpr int64_t kValuesWorthAThread = 1 << 13;
  const at::Tensor input = channels_innermost(given);
  at::Tensor output = empty_channels_innermost(input.sizes(), input.options());
  const int64_t channels = input.size(1);
  const int64_t columns = channels / rows;
  with_type_of(input, [&]<class T>() {
    const T* const from = values_of<T>(input);
    T* const to = values_of<T>(output);
    for_each_in_parallel(input.numel() / channels, threads_for(input.numel(), kValuesWorthAThread), [=](int64_t pixel) {
      // The longer side is the inner loop.
      const bool is_wide = columns >= rows;
      const auto [read_step, write_step] =
          is_wide ? std::pair<int64_t, int64_t>(1, rows) : std::pair<int64_t, int64_t>(columns, 1);
      for (int64_t i = 0; i < std::min(rows, columns); ++i) {
        const T* const read = from + pixel * channels + (is_wide ? i * columns : i);
        T* const write = to + pixel * channels + (is_wide ? i : i * rows);
        for (int64_t j = 0; j < std::max(rows, columns); ++j) write[j * write_step] = read[j * read_step];
      }
    });
  });
  return output;
}

struct TunedShuffle : torch::autograd::Function<TunedShuffle> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, int64_t groups) {
    context->saved_data["width"] = input.size(1) / groups;
    return transpose_channels(input, groups);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    return {transpose_channels(grads[0], context->saved_data["width"].toInt()), {}};
  }
};

}  // namespace

at::Tensor shuffle_channels(const at::Tensor& input, int64_t groups) {
  const bool fits = has_tuned_type(input) && groups > 0 && input.size(1) % groups == 0;
  return fits ? TunedShuffle::apply(input, groups) : shuffle_channels_reference(input, groups);
}

at::Tensor shuffle_channels_reference(const at::Tensor& input, int64_t groups) {
  return input.movedim(1, -1).unflatten(-1, {groups, -1}).transpose(-1, -2).flatten(-2).movedim(-1, 1);
}

}  // namespace lockstep::ops
