#pragma once

namespace lockstep::ops {

/// `gelu` is the exact form, with the error function, and `gelu_tanh` its approximation.
enum class Activation { none, relu, leaky_relu, relu6, silu, gelu, gelu_tanh, hard_swish };
constexpr double kLeakySlope = 0.01;

/// Whether the activation only multiplies negative values by a constant. Its output then determines its derivative.
constexpr bool is_sloped(Activation activation) { return activation <= Activation::leaky_relu; }

/// That constant.
constexpr float slope_of(Activation activation) {
  if (activation == Activation::leaky_relu) return kLeakySlope;
  return activation == Activation::relu ? 0 : 1;
}

}  // namespace lockstep::ops
