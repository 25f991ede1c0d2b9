#include "lib/ops/bf16/narrow_mlp.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/bf16/tile_matrices.h"
#include "lib/ops/gemm/dense_simd.h"
#include "lib/ops/support/parallel.h"
#include "lib/ops/support/scratch.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops::bf16 {
namespace {

using simd::Bf16;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr int64_t kRowMultiple = 32;

struct Tiles {
  Tiles(int64_t rows, int64_t longest)
      : threads(threads_for(rows, 2 * kRowMultiple)), blocks(rows, kRowMultiple, longest, threads) {}

  /// Calls body(share, first row, rows).
  template <class Body>
  void for_each(const Body& body) const {
    for_each_share(blocks.size(), threads, [&](int64_t share, int64_t begin, int64_t end) {
      for (int64_t tile = begin; tile < end; ++tile) body(share, blocks.first(tile), blocks.length(tile));
    });
  }

  int64_t threads;
  EvenBlocks blocks;
};

struct Bf16Mlp : torch::autograd::Function<Bf16Mlp> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& first_weight,
                            const at::Tensor& first_bias, const at::Tensor& second_weight,
                            const at::Tensor& second_bias) {
    context->save_for_backward({input, first_weight, first_bias, second_weight});
    const PackedMatrix first(first_weight);
    const PackedMatrix second(second_weight);
    const int64_t width = first_weight.size(0);
    at::Tensor output = at::empty({input.size(0), second_weight.size(0)}, at::kBFloat16);
    Tiles(input.size(0), 3 * kRowMultiple).for_each([&](int64_t /*share*/, int64_t row, int64_t rows) {
      thread_local ThreadScratch scratch;
      const Matrix hidden(scratch.room_for<Bf16>(rows * width), rows, width);
      first.apply({input, row, rows}, hidden, floats(first_bias), /*slope=*/0);
      second.apply(hidden, {output, row, rows}, floats(second_bias));
    });
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& input = saved[0];
    const at::Tensor grad_output = grads[0].contiguous();
    const int64_t channels = input.size(1);
    const int64_t width = saved[1].size(0);
    const int64_t outputs = grad_output.size(1);
    const PackedMatrix first(saved[1]);
    const PackedMatrix back_through_first(saved[1].t());
    const PackedMatrix back_through_second(saved[3].t());

    constexpr int64_t kLongestTile = 256;  // Each tile loads and stores the weights' gradients once.
    const Tiles tiles(input.size(0), kLongestTile);
    const at::Tensor of_first = at::zeros({tiles.threads, round_up(channels, 16), width}, at::kFloat);
    const at::Tensor of_first_bias = at::zeros({tiles.threads, width}, at::kFloat);
    const at::Tensor of_second = at::zeros({tiles.threads, outputs, width}, at::kFloat);
    const at::Tensor of_second_bias = at::zeros({tiles.threads, outputs}, at::kFloat);
    const at::Tensor grad_input = context->needs_input_grad(0) ? at::empty_like(input) : at::Tensor();
    tiles.for_each([&](int64_t share, int64_t row, int64_t rows) {
      thread_local ThreadScratch scratch;
      const auto own = [&](const at::Tensor& sums) { return floats(sums, share * sums.stride(0)); };
      Bf16* const values = scratch.room_for<Bf16>(2 * rows * width);
      Bf16* const passed = values + rows * width;
      const Matrix in(input, row, rows);
      const Matrix grad(grad_output, row, rows);
      simd::pass_bf16_gradient({rows, outputs, outputs}, nullptr, 1, static_cast<const Bf16*>(grad.row(0)), nullptr,
                               own(of_second_bias));
      first.apply(in, {values, rows, width}, floats(saved[2]), /*slope=*/0);
      add_transposed_product(grad, {values, rows, width}, own(of_second));
      back_through_second.apply(grad, {passed, rows, width});
      simd::pass_bf16_gradient({rows, width, width}, values, 0, passed, passed, own(of_first_bias));
      add_transposed_product(in, {passed, rows, width}, own(of_first));
      if (grad_input.defined()) back_through_first.apply({passed, rows, width}, {grad_input, row, rows});
    });
    return {grad_input, of_first.sum(0).narrow(0, 0, channels).t(), of_first_bias.sum(0), of_second.sum(0),
            of_second_bias.sum(0)};
  }
};

}  // namespace

at::Tensor narrow_mlp(const MlpInputs& in) {
  return Bf16Mlp::apply(in.input, in.first_weight, in.first_bias.contiguous(), in.second_weight,
                        in.second_bias.contiguous());
}

}  // namespace lockstep::ops::bf16
