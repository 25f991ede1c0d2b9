#include "lib/ops/channel_affine.h"

#include <ATen/ATen.h>
#include <torch/autograd.h>

#include "lib/ops/norm/batch_norm_simd.h"
#include "lib/ops/norm/pieces.h"
#include "lib/ops/support/autograd_support.h"
#include "lib/ops/support/memory_order.h"
#include "lib/ops/support/number_types.h"
#include "lib/ops/tuning.h"

namespace lockstep::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Piece = Pieces::Piece;
using OptionalTensor = std::optional<at::Tensor>;

/// The division of one call's values among the threads, with the arrays of its simd::NormForward.
class AffinePass {
 public:
  AffinePass(const at::Tensor& values, const at::Tensor& scale, const at::Tensor& shift, Activation activation)
      : pieces(values, scale.defined() && scale.dim() == 2 ? values.size(0) : 1),
        zeros_(pieces.period()),
        scale_(pieces.repeat([&, given = floats(scale)](int64_t part, int64_t c) {
          return given != nullptr ? given[part * pieces.channels() + c] : 1;
        })),
        shift_(pieces.repeat(
            [given = floats(shift)](int64_t /*part*/, int64_t c) { return given != nullptr ? given[c] : 0; })),
        activation_(activation) {}

  simd::NormForward kernel(int64_t part) const {
    return {pieces.period(), zeros_.data(),         &scale_[part * pieces.period()],
            shift_.data(),   slope_of(activation_), activation_};
  }

  const Pieces pieces;

 private:
  AlignedFloats zeros_;
  AlignedFloats scale_;
  AlignedFloats shift_;
  Activation activation_;
};

/// Returns a result of Pieces::sum() as a float32 tensor [parts, 2, C].
at::Tensor as_tensor(const std::vector<double>& sums, const Pieces& pieces) {
  at::Tensor tensor = at::empty({pieces.parts(), 2, pieces.channels()}, at::kFloat);
  std::ranges::copy(sums, floats(tensor));
  return tensor;
}

struct TunedAffine : torch::autograd::Function<TunedAffine> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const OptionalTensor& given_scale,
                            const OptionalTensor& given_shift, const OptionalTensor& given_residual,
                            Activation activation) {
    const at::Tensor scale = given_scale.value_or(at::Tensor());
    const at::Tensor shift = given_shift.value_or(at::Tensor());
    const at::Tensor residual = given_residual.value_or(at::Tensor());
    const AffinePass pass(input, scale, shift, activation);
    at::Tensor output = empty_channels_innermost(input.sizes(), input.options());
    pass.pieces.for_each([&](const Piece& piece) {
      with_type_of(input, [&]<class T>() {
        simd::normalise(pass.kernel(piece.part), values_of<T>(input, piece.start), values_of<T>(residual, piece.start),
                        piece.count, values_of<T>(output, piece.start));
      });
    });
    // The output is the cheaper one to keep, because the next layer keeps it anyway.
    const bool needs_input = !is_sloped(activation) || (scale.defined() && scale.requires_grad());
    const bool needs_output = is_sloped(activation) && activation != Activation::none;
    context->save_for_backward(
        {needs_input ? input : at::Tensor(), needs_output ? output : at::Tensor(), scale, shift});
    context->saved_data["activation"] = static_cast<int64_t>(activation);
    context->saved_data["has residual"] = residual.defined();
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& scale = saved[2];
    const at::Tensor& shift = saved[3];
    const auto activation = static_cast<Activation>(context->saved_data["activation"].toInt());
    const bool has_residual = context->saved_data["has residual"].toBool();
    const bool stores_passed = activation != Activation::none && (has_residual || !scale.defined());
    bool is_spare = may_be_overwritten(grads[0]) && (stores_passed || !has_residual);
    const at::Tensor grad = channels_innermost(grads[0]);
    const auto new_if = [&](bool is_needed) {
      if (!is_needed) return at::Tensor();
      return std::exchange(is_spare, false) ? grad : empty_channels_innermost(grad.sizes(), grad.options());
    };
    const at::Tensor passed = new_if(stores_passed);
    const at::Tensor scaled = new_if(scale.defined());

    const AffinePass pass(grad, scale, shift, activation);
    const std::vector<double> sums = pass.pieces.sum([&](const Piece& piece, float* first, float* second) {
      const auto at_piece = [&](const at::Tensor& values) {
        return with_type_of(grad, [&]<class T>() -> void* { return values_of<T>(values, piece.start); });
      };
      simd::affine_backward(pass.kernel(piece.part),
                            {is_bf16(grad), at_piece(saved[0]), at_piece(saved[1]), at_piece(grad), at_piece(passed),
                             at_piece(scaled), first, second},
                            piece.count);
    });
    const at::Tensor totals = as_tensor(sums, pass.pieces);
    const at::Tensor& before_activation = passed.defined() ? passed : grad;
    return {scale.defined() ? scaled : before_activation,
            scale.defined() ? totals.select(1, 1).view(scale.sizes()) : at::Tensor(),
            shift.defined() ? totals.select(1, 0).sum(0) : at::Tensor(),
            has_residual ? before_activation : at::Tensor(),
            {}};
  }
};

/// [N, C] or [C] as a tensor that broadcasts over `axes` axes.
at::Tensor by_channel(const at::Tensor& values, size_t axes) {
  std::vector<int64_t> sizes(axes, 1);
  sizes[0] = values.dim() == 2 ? values.size(0) : 1;
  sizes[1] = values.size(-1);
  return values.reshape(sizes);
}

struct TunedMean : torch::autograd::Function<TunedMean> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input) {
    const Pieces pieces(input, input.size(0));
    const AlignedFloats zeros(pieces.period());
    const std::vector<double> sums = pieces.sum([&](const Piece& piece, float* first, float* second) {
      with_type_of(input, [&]<class T>() {
        simd::sum_moments(values_of<T>(input, piece.start), piece.count, pieces.period(), zeros.data(), first, second);
      });
    });
    context->saved_data["sizes"] = input.sizes();
    context->saved_data["positions"] = pieces.rows();
    return (as_tensor(sums, pieces).select(1, 0) / pieces.rows()).to(input.scalar_type());
  }

  // The gradient is only expanded, so adding it to the gradient of another consumer takes a single pass.
  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const std::vector<int64_t> sizes = context->saved_data["sizes"].toIntVector();
    return {by_channel(grads[0] / context->saved_data["positions"].toDouble(), sizes.size()).expand(sizes)};
  }
};

bool has_tuned_kernel(const AffineInputs& in) {
  if (!has_tuned_type(in.input) || in.input.dim() < 2) return false;
  const auto fits = [](const at::Tensor& values, at::IntArrayRef sizes) {
    return !values.defined() || (has_tuned_type(values) && values.sizes() == sizes);
  };
  const at::IntArrayRef sizes = in.input.sizes();
  return (fits(in.scale, sizes[1]) || fits(in.scale, sizes.slice(0, 2))) && fits(in.shift, sizes[1]) &&
         fits(in.residual, sizes);
}

}  // namespace

at::Tensor channel_affine(const AffineInputs& in) {
  if (!has_tuned_kernel(in)) return channel_affine_reference(in);
  if (in.residual.defined() && !is_sloped(in.activation))
    return activate(channel_affine({in.input, in.scale, in.shift, in.residual}), in.activation);
  const at::ScalarType type = in.residual.defined() ? at::result_type(in.input, in.residual) : in.input.scalar_type();
  const auto in_float32 = [](const at::Tensor& values) {
    return values.defined() ? OptionalTensor(values.to(at::kFloat).contiguous()) : std::nullopt;
  };
  return TunedAffine::apply(
      channels_innermost(in.input.to(type)), in_float32(in.scale), in_float32(in.shift),
      in.residual.defined() ? OptionalTensor(channels_innermost(in.residual.to(type))) : std::nullopt, in.activation);
}

at::Tensor channel_affine_reference(const AffineInputs& in) {
  at::Tensor values = in.input;
  const auto fitted = [&](const at::Tensor& factors) {
    return by_channel(factors.to(in.input.scalar_type()), in.input.dim());
  };
  if (in.scale.defined()) values = values * fitted(in.scale);
  if (in.shift.defined()) values = values + fitted(in.shift);
  return activate_reference(in.residual.defined() ? values + in.residual : values, in.activation);
}

at::Tensor activate(const at::Tensor& values, Activation activation) {
  if (is_sloped(activation) || !has_tuned_type(values)) return activate_reference(values, activation);
  // Any length of a row gives the same result, and the kernel is fastest with whole vectors.
  const MemoryOrder order(values, values.dim());
  const at::Tensor ordered = order.apply(values);
  const at::Tensor rows = ordered.reshape({-1, std::gcd<int64_t>(values.numel(), 256)});
  return order.undo(channel_affine({.input = rows, .activation = activation}).view(ordered.sizes()));
}

at::Tensor activate_reference(const at::Tensor& values, Activation activation) {
  switch (activation) {
    case Activation::relu:
      return values.relu();
    case Activation::leaky_relu:
      return at::leaky_relu(values, kLeakySlope);
    case Activation::relu6:
      return at::hardtanh(values, 0, 6);
    case Activation::silu:
      return at::silu(values);
    case Activation::gelu:
      return at::gelu(values);
    case Activation::gelu_tanh:
      return at::gelu(values, "tanh");
    case Activation::hard_swish:
      return at::hardswish(values);
    case Activation::none:
      break;
  }
  return values;
}

at::Tensor channel_mean(const at::Tensor& input) {
  return has_tuned_type(input) ? TunedMean::apply(channels_innermost(input)) : channel_mean_reference(input);
}

// Averaged as [N, positions, C], so that the gradient too has its channels innermost.
at::Tensor channel_mean_reference(const at::Tensor& input) { return input.movedim(1, -1).flatten(1, -2).mean(1); }

}  // namespace lockstep::ops
