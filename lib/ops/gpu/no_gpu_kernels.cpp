// Replaces the .cu files in a CPU-only build.

#include "lib/ops/loss/upsampled_loss_kernels.h"
#include "lib/ops/norm/gpu_norm_kernels.h"
#include "lib/ops/points/point_kernels.h"
#include "lib/ops/pool/gpu_pooling_kernels.h"
#include "lib/ops/scan/scan_kernels.h"
#include "lib/ops/update/update_kernels.h"

namespace lockstep::kernels {

constexpr const char* kMissing = "built without CUDA";

const char* launch(const GpuUpsampledLoss& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuNeighbours& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuFarthestPoints& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const Gather& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuScatter& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuNormSums& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuNormalise& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuNormGradientSums& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuNormInputGradient& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuMaxPool& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuMaxPoolGradient& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const CausalConvolution& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const Scan& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuWrites& /*problem*/, void* /*stream*/) { return kMissing; }
const char* launch(const GpuUpdate& /*problem*/, void* /*stream*/) { return kMissing; }

}  // namespace lockstep::kernels
