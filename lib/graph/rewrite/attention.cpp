#include "lib/graph/rewrite/attention.h"

#include <ATen/ATen.h>

#include "lib/graph/run/operators.h"
#include "lib/ops/dot_product_attention.h"

namespace lockstep::graph {
namespace {

enum Place { kQuery, kKey, kValue, kMask, kDropout, kIsCausal, kScale, kSharesHeads };

/// Turns each kind of mask into a bias, and gives each head keys and values of its own.
ops::DotProductAttention inputs_of(const Stack& arguments) {
  ops::DotProductAttention in{arguments[kQuery].toTensor(), arguments[kKey].toTensor(), arguments[kValue].toTensor(),
                              tensor_or_none(arguments[kMask])};
  in.scale = arguments[kScale].isNone() ? 1 / std::sqrt(in.queries.size(-1)) : arguments[kScale].toDouble();
  if (arguments[kIsCausal].toBool())
    in.bias = at::ones({in.queries.size(-2), in.keys.size(-2)}, in.queries.options().dtype(at::kBool)).tril();
  if (in.bias.defined() && in.bias.scalar_type() == at::kBool)
    in.bias = at::zeros(in.bias.sizes(), in.queries.options()).masked_fill_(in.bias.logical_not(), -INFINITY);
  if (arguments[kSharesHeads].toBool()) {
    for (at::Tensor* shared : {&in.keys, &in.values})
      *shared = shared->repeat_interleave(in.queries.size(-3) / shared->size(-3), -3);
  }
  return in;
}

}  // namespace

at::Tensor attend(const Stack& arguments) { return ops::dot_product_attention(inputs_of(arguments)); }

at::Tensor attend_with_dropout(const Stack& arguments,
                               const std::function<at::Tensor(const at::Tensor&, double)>& drop) {
  const auto [queries, keys, values, bias, scale] = inputs_of(arguments);
  const at::Tensor scores = ops::batched_product(queries * scale, keys.mT());
  const at::Tensor weights = bias.defined() ? at::_safe_softmax(scores + bias, -1) : scores.softmax(-1);
  return ops::batched_product(drop(weights, arguments[kDropout].toDouble()), values);
}

}  // namespace lockstep::graph
