// Tensors on the simulated GPU: every operation runs its CPU kernel on the memory behind them.

#include <ATen/ATen.h>
#include <torch/library.h>

#include <set>

#include "test/simulated_gpu/cuda_habits.h"
#include "test/simulated_gpu/streams.h"
#include "test/simulated_gpu/work.h"

namespace lockstep::simulation {
namespace {

using Stack = torch::jit::Stack;
using Tensors = std::vector<at::Tensor>;

bool is_on_card(const at::Tensor& tensor) { return tensor.defined() && tensor.device().is_privateuseone(); }
Memory* memory_of(const at::Tensor& tensor) { return static_cast<Memory*>(tensor.storage().data_ptr().get_context()); }

at::Tensor laid_out_like(const at::Tensor& pattern, c10::Storage storage, c10::DispatchKey key) {
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), pattern.dtype());
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(pattern.sizes(), pattern.strides(), pattern.storage_offset());
  tensor._set_conj(pattern.is_conj());  // Matrix multiplications get a conjugate as a flag.
  return tensor;
}

at::Tensor behind(const at::Tensor& tensor) {
  return is_on_card(tensor) ? laid_out_like(tensor, memory_of(tensor)->bytes, c10::DispatchKey::CPU) : tensor;
}

/// A view of one of `inputs` keeps its memory.
at::Tensor onto_card(const at::Tensor& host, const Tensors& inputs) {
  for (const at::Tensor& input : inputs) {
    if (memory_of(input)->bytes.is_alias_of(host.storage()) && memory_of(input)->address == host.storage().data()) {
      return laid_out_like(host, input.storage(), c10::DispatchKey::PrivateUse1);
    }
  }
  c10::DataPtr data(
      host.storage().mutable_data(), new Memory(host.storage()),
      [](void* memory) { delete static_cast<Memory*>(memory); },
      c10::impl::getDeviceGuardImpl(c10::kPrivateUse1)->getDevice());
  return laid_out_like(host, {c10::Storage::use_byte_size_t(), host.storage().nbytes(), std::move(data)},
                       c10::DispatchKey::PrivateUse1);
}

/// Replaces each defined tensor in `value`, which may be a list.
c10::IValue map_tensors(const c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList list = value.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) list.set(i, map_tensors(list.get(i), change));
  return list;
}

Tensors tensors_in(const Stack& values) {
  Tensors tensors;
  for (const c10::IValue& value : values)
    map_tensors(value, [&](const at::Tensor& each) { return tensors.emplace_back(each); });
  return tensors;
}

/// The 16-bit type of all tensors of a convolution or matrix multiplication, if they have one.
std::optional<at::ScalarType> type_of_16_bit_product(const c10::OperatorHandle& op, const Stack& arguments) {
  static const std::set<std::string> products{"aten::convolution", "aten::convolution_backward", "aten::mm",
                                              "aten::addmm", "aten::bmm"};
  if (!products.contains(op.schema().name()) || !op.schema().overload_name().empty()) return std::nullopt;
  const Tensors tensors = tensors_in(arguments);
  const at::ScalarType type = tensors.front().scalar_type();
  const bool alike = std::ranges::all_of(tensors, [&](const at::Tensor& each) { return each.scalar_type() == type; });
  return alike && at::isReducedFloatingType(type) ? std::optional(type) : std::nullopt;
}

void convert_tensors(Stack& values, at::ScalarType type) {
  for (c10::IValue& value : values) value = map_tensors(value, [&](const at::Tensor& each) { return each.to(type); });
}

Stack call_on_cpu(const c10::OperatorHandle& op, Stack stack, bool in_tf32 = false) {
  const size_t first_factor = op.schema().name() == "aten::addmm" ? 1 : 0;
  for (size_t i = first_factor; in_tf32 && i < first_factor + 2; ++i) stack[i] = round_to_tf32(stack[i].toTensor());
  // Tensor cores sum 16-bit products in float32 and round the result. That is also many times faster than ATen's
  // 16-bit kernels on a CPU without 16-bit instructions.
  const auto type = type_of_16_bit_product(op, stack);
  if (type) convert_tensors(stack, at::kFloat);
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  if (type) convert_tensors(stack, *type);
  return stack;
}

void run_operation(const c10::OperatorHandle& op, Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  refuse_if_nondeterministic(schema, arguments);
  Stack on_cpu;
  Tensors inputs;
  Tensors inputs_on_cpu;
  for (size_t i = 0; i < arguments.size(); ++i) {
    on_cpu.push_back(
        arguments[i].isDevice() ? at::Device(at::kCPU) : map_tensors(arguments[i], [&](const at::Tensor& each) {
          // CUDA's kernels take a scalar on the CPU by value.
          TORCH_CHECK(is_on_card(each) || each.dim() == 0, "simulated GPU: ", schema.name(), " got a CPU tensor");
          if (!is_on_card(each)) return each.unsafeGetTensorImpl()->is_wrapped_number() ? each : each.clone();
          TORCH_CHECK(schema.arguments()[i].name() != "lr" || each.scalar_type() == at::kFloat,
                      "simulated GPU: lr must be float32");
          return inputs_on_cpu.emplace_back(behind(inputs.emplace_back(each)));
        }));
  }

  const auto results = std::make_shared<Stack>();
  const auto* const alias = schema.returns().empty() ? nullptr : schema.returns().front().alias_info();
  if (schema.name().starts_with("aten::empty")) {
    *results = call_on_cpu(op, on_cpu);
    const c10::Storage& fresh = results->front().toTensor().storage();
    std::fill_n(static_cast<uint8_t*>(fresh.mutable_data()), fresh.nbytes(), 0xff);  // NaN in every float type.
  } else if ((alias != nullptr && !alias->isWrite()) || schema.name() == "aten::resize_") {
    *results = call_on_cpu(op, on_cpu);
  } else {
    Memories used(inputs.size());
    std::ranges::transform(inputs, used.begin(), memory_of);
    const bool in_tf32 = multiplies_in_tf32(schema, on_cpu);
    run_kernel(
        used, [&] { *results = call_on_cpu(op, on_cpu, in_tf32); },
        [op, on_cpu, results, inputs, in_tf32] {
          const Tensors fresh = tensors_in(call_on_cpu(op, on_cpu, in_tf32));
          for (size_t i = 0; const at::Tensor& place : tensors_in(*results)) place.copy_(fresh[i++]);
        });
    count_operation(schema, inputs_on_cpu, tensors_in(*results));
  }

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].sizes() == inputs_on_cpu[i].sizes() && inputs[i].strides() == inputs_on_cpu[i].strides()) continue;
    const at::Tensor resized = onto_card(inputs_on_cpu[i], inputs);
    inputs[i].unsafeGetTensorImpl()->set_storage_keep_dtype(resized.storage());
    inputs[i].unsafeGetTensorImpl()->set_sizes_and_strides(resized.sizes(), resized.strides(),
                                                           resized.storage_offset());
  }
  for (const c10::IValue& result : *results) {
    if (!result.isTensor() && !result.isTensorList()) stall_host();
    stack->push_back(map_tensors(result, [&](const at::Tensor& each) {
      const auto input = std::ranges::find_if(inputs_on_cpu, [&](const at::Tensor& one) { return one.is_same(each); });
      return input != inputs_on_cpu.end() ? inputs[input - inputs_on_cpu.begin()] : onto_card(each, inputs);
    }));
  }
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (to.numel() == 0) return to;
  const Task copy = [from, to] {
    const at::NoGradGuard no_gradients;
    behind(to).detach().copy_(behind(from));
  };
  if (is_on_card(from) && is_on_card(to)) {
    run_kernel({memory_of(from), memory_of(to)}, copy, copy);
    count_kernel("aten::copy_", to.numel() * (from.element_size() + to.element_size()));
  } else if (non_blocking && is_pinned(is_on_card(from) ? to : from)) {
    queue_copy({memory_of(is_on_card(from) ? from : to)}, copy);
  } else {
    stall_host();
    copy();
  }
  return to;
}

bool can_share_data(const at::Tensor& /*one*/, const at::Tensor& /*other*/) { return true; }

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_operation>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("_copy_from", copy_from);
  library.impl("_has_compatible_shallow_copy_type", can_share_data);
  // These would not reach the fallback, or only in their .out form.
  for (const char* name : {"convolution", "convolution_backward", "mm", "addmm", "bmm"}) {
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_operation>());
  }
}

}  // namespace
}  // namespace lockstep::simulation
