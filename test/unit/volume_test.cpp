#include "lib/families/volume/arrays.h"
#include "lib/families/volume/inference.h"
#include "lib/train/step/schedule.h"
#include "test/unit/tensor_support.h"

namespace lockstep::test {
namespace {

using namespace volume;

TEST_CASE("U-Nets have the sizes of nnU-Net's") {
  const auto count = [](const Extent& patch, const Spacing& spacing, int64_t channels, int64_t outputs) {
    return count_parameters(UNet({{patch, spacing}, channels, outputs}));
  };
  CHECK(count({40, 56, 40}, {1, 1, 1}, 1, 3) == 5'603'177);
  CHECK(count({32, 32, 32}, {1, 1, 1}, 1, 3) == 5'603'177);
  CHECK(count({64, 64, 64}, {1, 1, 1}, 1, 2) == 16'547'592);
  CHECK(count({128, 128, 128}, {1, 1, 1}, 4, 4) == 31'199'796);
  CHECK(count({20, 320, 256}, {3.6, 0.625, 0.625}, 2, 3) == 44'578'770);
}

TEST_CASE("patch and batch follow nnU-Net's rules") {
  CHECK(Topology({40, 56, 40}, {1, 1, 1}).count_features(3) == 19'174'400);
  const Proposal hippocampus = propose_sizes({36, 50, 35}, {1, 1, 1}, 260, 3);
  CHECK(hippocampus.patch == Extent{40, 56, 40});
  CHECK(hippocampus.batch == 9);
  const Proposal liver = propose_sizes({482, 512, 512}, {1, 0.77, 0.77}, 131, 3);
  CHECK(liver.patch == Extent{128, 128, 128});
  CHECK(liver.batch == 2);
}

TEST_CASE("windows are evenly spread, and a half rounds to even") {
  CHECK(window_starts(240, 128) == std::vector<int64_t>{0, 56, 112});
  CHECK(window_starts(155, 128) == std::vector<int64_t>{0, 27});
  CHECK(window_starts(128, 128) == std::vector<int64_t>{0});
  CHECK(window_starts(29, 16) == std::vector<int64_t>{0, 6, 13});
}

TEST_CASE("the schedules of light_training have its values") {
  const std::map<std::string, double> expected{{"constant_with_warmup", 0.01},
                                               {"cosine_with_warmup", 0.005},
                                               {"poly_with_warmup", 0.00500005},
                                               {"poly", 0.004874}};
  for (const auto& [name, rate] : expected) {
    const Schedule schedule{{.name = name}, 0.01, 250, 1000};
    CHECK(std::abs(schedule.rate(550) - rate) < (name == "poly" ? 5e-7 : 1e-15));
    CHECK(schedule.rate(0) == (name == "poly" ? 0.01 : 0));
    CHECK(Schedule{{.name = name, .warmup_fraction = 0}, 0.01, 250, 1000}.rate(0) == 0.01);
  }
}

TEST_CASE("3D convolutions equal their reference") {
  at::manual_seed(1);
  for (const auto& sizes :
       std::vector<std::vector<int64_t>>{{2, 16, 9, 10, 7}, {1, 48, 40, 9, 8}, {20, 32, 1, 5, 6}, {3, 16, 2, 21, 13}}) {
    for (const int64_t layers : {1, 3}) {
      const ops::ConvolutionGeometry geometry{{1, 1, 1}, {layers / 2, 1, 1}, {1, 1, 1}};
      check_parity([&](const Tensors& in) { return Tensors{ops::convolution(in[0], in[1], geometry)}; },
                   [&](const Tensors& in) { return Tensors{ops::convolution_reference(in[0], in[1], geometry)}; },
                   {at::randn(sizes), at::randn({32, sizes[1], layers, 3, 3})}, 2e-5);
    }
  }
}

TEST_CASE("instance norm equals its reference") {
  at::manual_seed(2);
  for (const int64_t channels : {1, 5, 32, 320}) {
    const auto through = [](auto norm) {
      return [=](const Tensors& in) { return Tensors{norm({in[0], in[1], in[2], {}, ops::Activation::leaky_relu})}; };
    };
    check_parity(through(ops::instance_norm), through(ops::instance_norm_reference),
                 {at::randn({3, channels, 5, 7, 3}) + at::randn({3, channels, 1, 1, 1}), at::randn({channels}),
                  at::randn({channels})},
                 1e-5);
  }
}

TEST_CASE("a spline gives a volume's own voxels back, on every instruction set") {
  at::manual_seed(3);
  const at::Tensor values = at::constant_pad_nd(at::randn({5, 9, 21}), {10, 10, 10, 10, 10, 10});
  for_each_instruction_set([&] {
    const at::Tensor coefficients = at::empty_like(values);
    const auto along = [&](int axis) { return AxisFilter::spline_coefficients(values.size(axis)); };
    filter_volume(values.const_data_ptr<float>(), {along(0), along(1), along(2)}, coefficients.data_ptr<float>());
    const at::Tensor turned = at::empty({9, 5, 21}, at::kFloat);
    warp_spline(voxels_of<const float>(coefficients), {{10, 10, 30}, {{{0, 1, 0}, {1, 0, 0}, {0, 0, -1}}}},
                voxels_of<float>(turned));
    CHECK(turned.allclose(part_of(values, {{10, 10, 10}, {5, 9, 21}}).transpose(0, 1).flip(2), 0, 2e-5));
  });
}

}  // namespace
}  // namespace lockstep::test
