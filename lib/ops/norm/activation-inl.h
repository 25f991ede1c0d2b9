// The activations of activation.h, and their derivatives, on vectors. Included once for each instruction set, hence the
// toggling guard.
#if defined(LOCKSTEP_ACTIVATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_ACTIVATION_INL_H
#undef LOCKSTEP_ACTIVATION_INL_H
#else
#define LOCKSTEP_ACTIVATION_INL_H
#endif

#include <numbers>

#include "lib/ops/activation.h"
#include "lib/ops/bf16/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::simd::HWY_NAMESPACE {

HWY_INLINE Floats splat(float value) { return hn::Set(Wide(), value); }

/// Unlike Min() and Max(), this keeps a NaN on every processor.
HWY_INLINE Floats clamped(Floats x, float low, float high) {
  return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low), hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x));
}

/// Horner's rule. The coefficient of the highest power comes first.
template <class... Lower>
HWY_INLINE Floats polynomial(Floats x, float highest, Lower... lower) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(lower))), ...);
  return sum;
}

/// Smaller powers of e count as 0. Their products would be subnormal numbers, which are very slow on some processors.
constexpr float kLeastExponent = -44;

/// Returns e to the power of x, for x between kLeastExponent and its negative.
HWY_INLINE Floats bounded_exponential(Floats x) {
  // Adding this constant rounds to an integer n, and leaves n + 127, the exponent field of 2^n, in the lowest bits.
  const Floats rounder = splat(0x1.8p23F + 127);
  const Floats shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Floats rest = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), hn::Sub(rounder, shifted));
  // A minimax fit of 2^rest with a relative error of 1e-7, in Estrin's form for a short chain of dependent operations.
  const Floats square = hn::Mul(rest, rest);
  const Floats high = hn::MulAdd(square, polynomial(rest, 0.00132647269F, 0.00967151266F),
                                 polynomial(rest, 0.0555073374F, 0.240222421F));
  const Floats series = hn::MulAdd(square, high, polynomial(rest, 0.693146978F, 1.0F));
  return hn::Mul(series, hn::BitCast(Wide(), hn::ShiftLeft<23>(hn::BitCast(WordTag(), shifted))));
}

/// Returns e to the power of x, for x <= 0.
HWY_INLINE Floats exponential(Floats x) {
  return hn::IfThenZeroElse(hn::Lt(x, splat(kLeastExponent)), bounded_exponential(x));
}

/// It may turn a NaN into a number.
HWY_INLINE Floats sigmoid(Floats x) {
  const Floats power = bounded_exponential(hn::Max(hn::Neg(x), splat(kLeastExponent)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(kLeastExponent)), hn::Div(splat(1), hn::Add(splat(1), power)));
}

/// The smooth activations have the form x * gate(x), so they keep a NaN even if their gate does not.
struct Gate {
  Floats value;
  Floats derivative;
};

template <ops::Activation kActivation>
HWY_INLINE Gate gate(Floats x) {
  const auto derivative_of_sigmoid = [](Floats s) HWY_ATTR { return hn::NegMulAdd(s, s, s); };
  if constexpr (kActivation == ops::Activation::silu) {
    const Floats s = sigmoid(x);
    return {s, derivative_of_sigmoid(s)};
  } else if constexpr (kActivation == ops::Activation::gelu_tanh) {
    constexpr float kLinear = 1.5957691216F;  // 2 * sqrt(2 / pi)
    constexpr float kCubic = 0.044715F * kLinear;
    const Floats square = hn::Mul(x, x);
    const Floats s = sigmoid(hn::Mul(x, polynomial(square, kCubic, kLinear)));
    return {s, hn::Mul(derivative_of_sigmoid(s), polynomial(square, 3 * kCubic, kLinear))};
  } else if constexpr (kActivation == ops::Activation::gelu) {
    // The normal distribution's tail by formula 26.2.17 of Abramowitz and Stegun, whose error is below 7.5e-8.
    const Floats density = hn::Mul(splat(0.3989422804F), exponential(hn::Mul(hn::Mul(x, x), splat(-0.5F))));
    const Floats t = hn::Div(splat(1), polynomial(hn::Abs(x), 0.2316419F, 1.0F));
    const Floats tail = hn::Mul(hn::Mul(density, t),
                                polynomial(t, 1.330274429F, -1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F));
    return {hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)), density};
  } else {
    static_assert(kActivation == ops::Activation::hard_swish);
    return {hn::Min(hn::Max(polynomial(x, 1.0F / 6, 0.5F), splat(0)), splat(1)),
            hn::IfThenElseZero(hn::Lt(hn::Abs(x), splat(3)), splat(1.0F / 6))};
  }
}

/// An activation as a type. leaky_relu stands for all the sloped ones.
template <ops::Activation kActivation>
struct Curve {
  HWY_INLINE Floats of(Floats x) const {
    if constexpr (kActivation == ops::Activation::leaky_relu) {
      return sloped(x, x, slope);
    } else if constexpr (kActivation == ops::Activation::relu6) {
      return clamped(x, 0, 6);
    } else {
      return hn::Mul(x, gate<kActivation>(x).value);
    }
  }

  /// Returns the gradient of x from that of the output.
  HWY_INLINE Floats back(Floats x, Floats gradient) const {
    if constexpr (kActivation == ops::Activation::leaky_relu) {
      return sloped(x, gradient, slope);
    } else if constexpr (kActivation == ops::Activation::relu6) {
      return hn::IfThenZeroElse(hn::Or(hn::Le(x, splat(0)), hn::Ge(x, splat(6))), gradient);
    } else {
      const Gate at_x = gate<kActivation>(x);
      return hn::Mul(gradient, hn::MulAdd(x, at_x.derivative, at_x.value));
    }
  }

  float slope = 1;
};

/// Calls body(a Curve). If the activation is sloped, `slope` defines it.
template <class Body>
HWY_INLINE void with_curve(ops::Activation activation, float slope, const Body& body) {
  using enum ops::Activation;
  if (activation == relu6) return body(Curve<relu6>());
  if (activation == silu) return body(Curve<silu>());
  if (activation == gelu) return body(Curve<gelu>());
  if (activation == gelu_tanh) return body(Curve<gelu_tanh>());
  if (activation == hard_swish) return body(Curve<hard_swish>());
  body(Curve<leaky_relu>{slope});
}

}  // namespace lockstep::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
