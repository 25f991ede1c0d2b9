#include <doctest/doctest.h>

#include "lib/ops/edge_products.h"
#include "lib/ops/row_norm.h"
#include "lib/ops/row_program.h"
#include "lib/ops/segments.h"
#include "test/unit/tensor_support.h"

namespace lockstep::test {
namespace {

TEST_CASE("the row norm agrees with its reference") {
  for (const auto& sizes : std::vector<std::vector<int64_t>>{
           {1, 16}, {333, 48}, {70, 5, 32}, {131, 64}, {67, 128}, {90, 37}, {9, 700, 21}, {5, 3}}) {
    for (const int form : {0, 1, 2, 3}) {
      const auto with = [&](auto norm) {
        return [=](const Tensors& in) {
          return Tensors{norm({in[0], in[1], in[2], form > 1 ? in[3] : at::Tensor(), form % 2 == 1})};
        };
      };
      Tensors inputs{at::randn(sizes) + 3, at::randn({sizes.back()}), at::randn({sizes.back()})};
      if (form > 1) inputs.push_back(at::randn(sizes));
      check_parity(with(ops::row_norm), with(ops::row_norm_reference), inputs, 1e-5);
    }
  }
}

TEST_CASE("products over edges agree with their reference") {
  for (const int64_t rows : {1, 7, 601}) {
    const ops::EdgeSets edges(
        {{}, at::randint(rows, {3 * rows, 2}), at::randint(rows, {0, 2}), at::randint(rows, {5, 2})}, rows, rows);
    const auto with = [&](auto product) {
      return [&, product](const Tensors& in) { return Tensors{product(in[0], in[1], edges)}; };
    };
    check_parity(with(ops::edge_products), with(ops::edge_products_reference),
                 {at::randn({rows, 48}), at::randn({4, 80, 48})}, 1e-5);
    check_parity(with(ops::edge_products), with(ops::edge_products_reference),
                 {at::randn({rows, 21}), at::randn({4, 37, 21})}, 1e-5);
  }
}

TEST_CASE("convolutions of sequences agree with their reference") {
  for (const auto& [channels, steps, kernel, stride] :
       std::vector<std::array<int64_t, 4>>{{3, 20, 3, 1}, {16, 25, 3, 2}, {32, 5, 1, 2}}) {
    const auto with = [by = stride](auto convolve) {
      return [=](const Tensors& in) { return Tensors{convolve(in[0], in[1], by)}; };
    };
    check_parity(with(ops::sequence_convolution), with(ops::sequence_convolution_reference),
                 {at::randn({31, steps, channels}), at::randn({27 + steps, channels, kernel})}, 1e-5);
  }
}

TEST_CASE("maximum and attention within segments agree with their references") {
  const at::Tensor lengths = at::cat({at::tensor({1, 16, 17, 130}, at::kLong), at::randint(1, 20, {30})});
  const at::Tensor segments = ops::segment_table(lengths);
  const Tensors inputs{at::randn({lengths.sum().item<int64_t>(), 96})};
  const auto with = [&](auto operation, auto... more) {
    return [=](const Tensors& in) { return Tensors{operation(in[0], segments, more...)}; };
  };
  check_parity(with(ops::segment_max), with(ops::segment_max_reference), inputs, 1e-6);
  const auto mapping = [&](auto operation) {
    return
        [=](const Tensors& in) { return operation({in[0], segments, at::repeat_interleave(lengths), in[1], in[2]}); };
  };
  check_parity(mapping(ops::linear_with_maximum), mapping(ops::linear_with_maximum_reference),
               {inputs[0], at::randn({2, 37, 192}), at::randn({2, 37})}, 1e-5);
  check_parity(with(ops::segment_max), with(ops::segment_max_reference), {inputs[0].narrow(1, 0, 37)}, 1e-6);
  for (const int64_t heads : {1, 2, 4})
    check_parity(with(ops::segment_attention, heads), with(ops::segment_attention_reference, heads), inputs, 1e-5);
}

TEST_CASE("a row program agrees with its reference") {
  using ops::RowProgram;
  for (const at::Tensor& lengths : {at::tensor({1}, at::kLong), at::randint(1, 20, {41}),
                                    at::cat({at::tensor({3, 131, 128, 1}, at::kLong), at::randint(1, 9, {30})})}) {
    const at::Tensor rows = at::randn({lengths.sum().item<int64_t>(), 5});
    for (const bool ends_in_segments : {false, true}) {
      const auto with = [&](auto run) {
        return [=](const Tensors& in) {
          RowProgram program(5);
          const auto first = program.linear(RowProgram::kInput, in[0], in[1]);
          const auto x = program.norm(first, in[2], in[3], /*relu=*/true);
          const auto attended = program.attention(program.linear(x, in[4] / 8, {}), 2);
          const auto y = program.norm(program.add_rectified(x, attended), in[3], in[2], /*relu=*/false, first);
          program.maximum(attended);  // Leads nowhere.
          const auto shared = program.linear(program.maximum(y), in[5].narrow(1, 32, 32), {});
          const auto mapped = program.linear(y, in[5].narrow(1, 0, 32), in[6], shared);
          const auto z = program.norm(mapped, in[7], in[6], /*relu=*/true, program.linear(x, in[8], {}));
          if (ends_in_segments) program.maximum(z);
          const RowProgram::Inputs inputs{rows.to(in[0].scalar_type()), ops::segment_table(lengths),
                                          at::repeat_interleave(lengths)};
          const at::Tensor result = (program.*run)(inputs);
          const at::NoGradGuard no_gradients;
          return Tensors{result, (program.*run)(inputs)};
        };
      };
      check_parity(with(&RowProgram::run), with(&RowProgram::run_reference),
                   {at::randn({32, 5}), at::randn({32}), at::randn({32}), at::randn({32}), at::randn({96, 32}),
                    at::randn({80, 64}), at::randn({80}), at::randn({80}), at::randn({80, 32})},
                   2e-5);
    }
  }
}

TEST_CASE("a row program pads widths that are no multiple of 16") {
  using ops::RowProgram;
  const at::Tensor lengths = at::randint(1, 20, {41});
  const at::Tensor rows = at::randn({lengths.sum().item<int64_t>(), 5});
  const auto with = [&](auto run) {
    return [=](const Tensors& in) {
      RowProgram program(5);
      const auto x = program.norm(program.linear(RowProgram::kInput, in[0], in[1]), in[2], in[1], /*relu=*/true);
      const auto mapped = program.linear(x, in[3], in[4], program.linear(program.maximum(x), in[5], {}));
      program.maximum(program.norm(mapped, in[6], in[4], /*relu=*/false, program.linear(x, in[5], {})));
      return Tensors{
          (program.*run)({rows.to(in[0].scalar_type()), ops::segment_table(lengths), at::repeat_interleave(lengths)})};
    };
  };
  const Tensors inputs{at::randn({21, 5}), at::randn({21}) + 3, at::randn({21}), at::randn({37, 21}),
                       at::randn({37}),    at::randn({37, 21}), at::randn({37})};
  check_parity(with(&RowProgram::run), with(&RowProgram::run_reference), inputs, 2e-5);
  CHECK(run(with(&RowProgram::run), inputs, at::kFloat)[0].grad_fn()->next_edge(0).function->name().find(
            "TiledProgram") != std::string::npos);
}

TEST_CASE("a row program refuses steps that do not fit") {
  ops::RowProgram program(5);
  CHECK_THROWS(program.linear(ops::RowProgram::kInput, at::zeros({16, 4}), {}));
  const auto rows = program.linear(ops::RowProgram::kInput, at::zeros({16, 5}), {});
  CHECK_THROWS(program.attention(rows, 1));
  CHECK_THROWS(program.add_rectified(program.maximum(rows), rows));
  CHECK_THROWS(program.run({at::zeros({3, 4}), ops::segment_table(at::tensor({3}, at::kLong))}));
}

}  // namespace
}  // namespace lockstep::test
