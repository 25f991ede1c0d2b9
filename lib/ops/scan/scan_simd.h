#pragma once

#include "lib/ops/scan/scan_kernels.h"

namespace lockstep::simd {

void convolve_causally(const kernels::CausalConvolution& problem, int sample, int piece);

struct ScanShare {
  int sample;
  int segment;
  int part;
};

/// The first pass of a scan, which writes only `carried`.
void summarise_segment(const kernels::Scan& problem, const ScanShare& share);
/// The second pass.
void scan_segment(const kernels::Scan& problem, const ScanShare& share);

}  // namespace lockstep::simd
