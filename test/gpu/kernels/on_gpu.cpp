#include <doctest/doctest.h>

#include "test/gpu/kernels/runs.h"

namespace lockstep::test {

Tensors run_repeatedly(const std::function<Tensors()>& kernels) {
  Tensors first = on_cpu(kernels());
  CHECK(are_equal(on_cpu(kernels()), first));
  return first;
}

}  // namespace lockstep::test
