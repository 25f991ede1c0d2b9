#include "test/simulated_gpu/cuda_habits.h"

#include <ATen/ATen.h>

#include "test/simulated_gpu/work.h"

namespace lockstep::simulation {

// The list is that of torch.use_deterministic_algorithms().
void refuse_if_nondeterministic(const c10::FunctionSchema& schema, const torch::jit::Stack& arguments) {
  if (!at::globalContext().deterministicAlgorithms()) return;
  static const std::set<std::string> listed{"avg_pool3d_backward",
                                            "_adaptive_avg_pool2d_backward",
                                            "_adaptive_avg_pool3d_backward",
                                            "max_pool3d_with_indices_backward",
                                            "adaptive_max_pool2d_backward",
                                            "fractional_max_pool2d_backward",
                                            "fractional_max_pool3d_backward",
                                            "max_unpool2d",
                                            "max_unpool3d",
                                            "upsample_linear1d_backward",
                                            "upsample_bilinear2d_backward",
                                            "upsample_bicubic2d_backward",
                                            "upsample_trilinear3d_backward",
                                            "reflection_pad1d_backward",
                                            "reflection_pad2d_backward",
                                            "reflection_pad3d_backward",
                                            "_ctc_loss_backward",
                                            "_embedding_bag_dense_backward",
                                            "put_",
                                            "histc",
                                            "bincount",
                                            "median",
                                            "grid_sampler_2d_backward",
                                            "grid_sampler_3d_backward"};
  const std::string name = schema.name().substr(std::string_view("aten::").size());
  const bool is_listed = listed.contains(name) ||
                         (name == "nll_loss2d_forward" && arguments[3].toInt() != at::Reduction::None) ||
                         (name == "cumsum" && arguments[0].toTensor().is_floating_point());
  TORCH_CHECK(!is_listed, "simulated GPU: ", name, " does not have a deterministic implementation");
}

bool multiplies_in_tf32(const c10::FunctionSchema& schema, const torch::jit::Stack& arguments) {
  const std::string& name = schema.name();
  if ((name != "aten::mm" && name != "aten::bmm" && name != "aten::addmm") || !schema.overload_name().empty() ||
      arguments[0].toTensor().scalar_type() != at::kFloat || !at::globalContext().allowTF32CuBLAS())
    return false;
  const bool goes_to_cublas_lt = name == "aten::addmm" && arguments[0].toTensor().dim() == 1;
  return goes_to_cublas_lt || !at::NoTF32Guard::should_disable_tf32();
}

at::Tensor round_to_tf32(const at::Tensor& values) {
  constexpr int kLastKeptBit = 1 << 13;
  return (values.view(at::kInt) + kLastKeptBit / 2).bitwise_and_(-kLastKeptBit).view(at::kFloat);
}

void count_operation(const c10::FunctionSchema& schema, const std::vector<at::Tensor>& inputs,
                     const std::vector<at::Tensor>& results) {
  const auto bytes_of = [](const at::Tensor& values) { return values.numel() * values.element_size(); };
  int64_t bytes = 0;
  for (const at::Tensor& result : results) bytes += bytes_of(result);
  // An output that is passed as an argument is not read.
  const bool has_outputs = !schema.arguments().empty() && schema.arguments().back().is_out();
  for (size_t i = 0; i + (has_outputs ? results.size() : 0) < inputs.size(); ++i) bytes += bytes_of(inputs[i]);
  count_kernel(schema.name(), bytes);
  if (schema.name() == "aten::convolution_backward" && results.size() > 1)
    count_kernel(schema.name(), bytes_of(inputs[0]));
  if (schema.name() == "aten::convolution" && at::globalContext().benchmarkCuDNN())
    work().autotuned_shapes.insert(c10::str(inputs[0].sizes(), inputs[1].sizes(), results[0].sizes()));
}

}  // namespace lockstep::simulation
