// Replaces gpu_kernels.cu in a CPU-only build.

#include "lib/ops/loss/upsampled_loss_kernels.h"
#include "lib/ops/points/point_kernels.h"

namespace lockstep::kernels {

constexpr const char* kMissing = "built without CUDA";

const char* launch(const GpuUpsampledLoss& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuNeighbours& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuFarthestPoints& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const Gather& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuScatter& /*problem*/, void* /*stream*/) { return kMissing; }

}  // namespace lockstep::kernels
