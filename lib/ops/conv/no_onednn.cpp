// Built in place of onednn.cpp where the library is missing.

#include "lib/ops/conv/convolution_kernel.h"

namespace lockstep::ops {

std::shared_ptr<ConvolutionKernel> make_onednn_kernel(const ConvolutionProblem& /*problem*/) { return nullptr; }

}  // namespace lockstep::ops
