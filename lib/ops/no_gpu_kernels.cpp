// Stands in for gpu_kernels.cu in a build for CPUs.

#include "lib/ops/upsampled_loss_kernels.h"

namespace lockstep::kernels {

const char* launch(const GpuUpsampledLoss& /*problem*/, void* /*stream*/) { return "built without CUDA"; }

}  // namespace lockstep::kernels
