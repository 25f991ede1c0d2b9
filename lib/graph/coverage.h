#pragma once

#include <string>
#include <vector>

#include "lib/graph/graph.h"

namespace lockstep::graph {

/// Fills in each node's `multiply_adds`. Call it before nodes are fused.
void count_arithmetic(Graph& graph);

/// How much of one forward pass over the example runs on tuned kernels.
struct Coverage {
  struct Operator {
    std::string name;
    int64_t calls = 0;
    double share = 0;
    std::string first_call;  ///< Its layer and its place in the user's code.
  };

  explicit Coverage(const Graph& graph);

  /// Such as "99.3%". It is rounded down, so that only a complete cover reads as 100%.
  std::string tuned_percentage() const;

  double multiply_adds = 0;  ///< For each sample.
  double tuned_share = 0;
  /// The operators that run on LibTorch's kernels, with the largest share first. Views are left out.
  std::vector<Operator> others;
};

}  // namespace lockstep::graph
