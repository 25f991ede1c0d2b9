#include "lib/core/random.h"
#include "lib/families/points/loss.h"
#include "lib/families/points/patches.h"
#include "lib/ops/dense.h"
#include "lib/ops/grouping.h"
#include "lib/ops/point_search.h"
#include "lib/ops/points/point_kernels.h"
#include "test/unit/tensor_support.h"

namespace lockstep::test {
namespace {

/// A size around the lengths of vectors and leaves, or any.
int64_t draw_size(Random& random) {
  constexpr std::array<int64_t, 12> kEdges{1, 2, 7, 15, 16, 17, 31, 32, 33, 65, 513, 1030};
  return random.chance(0.5) ? kEdges.at(random.below(kEdges.size())) : 1 + random.below(300);
}

/// On a lattice, so that float32 is exact and ties are real: from all in one place, through many duplicates, to few.
struct Lattice {
  explicit Lattice(Random& random)
      : clouds(1 + random.below(3)),
        reach(std::array{0, 1, 4, 30, 900}.at(random.below(5))),
        offset(random.chance(0.3) ? 4e6 : 0) {
    at::manual_seed(random.bits());
  }
  at::Tensor draw(int64_t points) const {
    return at::randint(-reach, reach + 1, {clouds, points, 3}, at::kFloat) + offset;
  }

  int64_t clouds;
  int64_t reach;
  double offset;
};

at::Tensor all_gaps(const at::Tensor& a, const at::Tensor& b) {
  return (a.to(at::kDouble).unsqueeze(2) - b.to(at::kDouble).unsqueeze(1)).square().sum(3);
}

void on_all_cpu_paths(const std::function<void()>& check) {
  at::set_num_threads(3);
  check();
  at::set_num_threads(1);
  for_each_instruction_set(check);
}

TEST_CASE("nearest neighbours equal brute force, ties included") {
  Random random(1);
  for (int trial = 0; trial < 150; ++trial) {
    const Lattice lattice(random);
    const at::Tensor points = lattice.draw(trial % 30 == 0 ? 8300 : draw_size(random));
    const at::Tensor queries = lattice.draw(draw_size(random));
    const int64_t count = std::min(points.size(1), std::array<int64_t, 5>{1, 1, 5, 16, 70}.at(random.below(5)));
    const at::Tensor expected = all_gaps(queries, points).argsort(/*stable=*/true, 2).narrow(2, 0, count);
    CAPTURE(trial);
    CHECK(ops::nearest_neighbours_reference(queries, points, count).equal(expected));
    on_all_cpu_paths([&] { CHECK(ops::nearest_neighbours(queries, points, count).equal(expected)); });
    if (count > kernels::GpuNeighbours::kMost) continue;
    const at::Tensor found = at::empty(expected.sizes(), at::kLong);
    const kernels::GpuNeighbours gpu{static_cast<int>(lattice.clouds), static_cast<int>(queries.size(1)),
                                     static_cast<int>(points.size(1)), static_cast<int>(count),
                                     queries.data_ptr<float>(),        points.data_ptr<float>(),
                                     found.data_ptr<int64_t>()};
    for (int64_t thread = 0; thread < gpu.threads(); ++thread) gpu(thread);
    CHECK(found.equal(expected));
  }
}

TEST_CASE("farthest points equal brute force, also when candidates run out") {
  Random random(2);
  for (int trial = 0; trial < 80; ++trial) {
    const Lattice lattice(random);
    const at::Tensor points = lattice.draw(draw_size(random));
    const int64_t count = 1 + random.below(40);
    const double dead_zone = random.chance(0.5) ? -1 : 2.5;
    const at::Tensor gaps = all_gaps(points, points);
    const at::Tensor is_dead = points.to(at::kDouble).square().sum(2) <= dead_zone;
    const at::Tensor expected = at::zeros({lattice.clouds, count}, at::kLong);
    for (int64_t cloud = 0; cloud < lattice.clouds; ++cloud) {
      for (int64_t i = 1; i < count; ++i) {
        const at::Tensor to_taken = gaps[cloud].index_select(0, expected[cloud].narrow(0, 0, i)).amin(0);
        expected[cloud][i] = to_taken.masked_fill(is_dead[cloud], -1).argmax();
      }
    }
    CAPTURE(trial);
    CHECK(ops::farthest_points_reference(points, count, dead_zone).equal(expected));
    on_all_cpu_paths([&] { CHECK(ops::farthest_points(points, count, dead_zone).equal(expected)); });

    const at::Tensor found = at::empty_like(expected);
    const at::Tensor scratch = at::empty(is_dead.sizes(), at::kFloat);
    const kernels::GpuFarthestPoints gpu{static_cast<int>(lattice.clouds), static_cast<int>(points.size(1)),
                                         static_cast<int>(count),          static_cast<float>(dead_zone),
                                         points.data_ptr<float>(),         scratch.data_ptr<float>(),
                                         found.data_ptr<int64_t>()};
    for (int cloud = 0; cloud < gpu.clouds; ++cloud) {
      for (int round = 0, last = 0; round < gpu.count; ++round) {
        uint64_t best = 0;
        for (int thread = 0; thread < kernels::GpuFarthestPoints::kThreads; ++thread)
          best = std::max(best, gpu.offer(cloud, thread, round, last));
        last = kernels::GpuFarthestPoints::point_of(best);
      }
    }
    CHECK(found.equal(expected));
  }
}

TEST_CASE("searches in a cloud that is not finite give indices within it") {
  for (const double value : {NAN, INFINITY, 3e38F}) {
    const at::Tensor points = pattern({2, 70, 3}, 1).to(at::kFloat);
    points[0].fill_(value);
    points[1].slice(0, 0, 70, 3).fill_(-value);
    on_all_cpu_paths([&] {
      for (const at::Tensor& found : {ops::nearest_neighbours(points, points, 1),
                                      ops::nearest_neighbours(points, points, 70), ops::farthest_points(points, 80)})
        CHECK((found.ge(0) & found.lt(70)).all().item<bool>());
    });
  }
}

TEST_CASE("Chamfer distances equal brute force, also far from the origin") {
  Random random(3);
  for (int trial = 0; trial < 60; ++trial) {
    const Lattice lattice(random);
    const auto draw = [&] { return lattice.draw(draw_size(random)) + (trial % 2) * at::rand({3}); };
    const at::Tensor first = draw();
    const at::Tensor second = draw();
    const at::Tensor gaps = all_gaps(first, second);
    CAPTURE(trial);
    on_all_cpu_paths([&] {
      const ops::Chamfer squared(first, second);
      const ops::Chamfer plain(first, second, ops::Distance::plain);
      CHECK(squared.from_first.to(at::kDouble).allclose(gaps.amin(2), 1e-6, 0));
      CHECK(squared.from_second.to(at::kDouble).allclose(gaps.amin(1), 1e-6, 0));
      CHECK(plain.sum_of_means()
                .to(at::kDouble)
                .allclose(gaps.amin(2).sqrt().mean(1) + gaps.amin(1).sqrt().mean(1), 1e-5, 0));
    });
  }
}

TEST_CASE("Chamfer's gradient equals finite differences, and has the same bits on any thread count") {
  at::manual_seed(4);
  for (const ops::Distance distance : {ops::Distance::squared, ops::Distance::plain}) {
    const auto chamfer = [&](const Tensors& in) {
      return Tensors{ops::Chamfer(in[0], in[1], distance).sum_of_means().sum()};
    };
    const auto gradients = [&](const Tensors& clouds, int threads) {
      at::set_num_threads(threads);
      const Tensors leaves{clouds[0].clone().requires_grad_(), clouds[1].clone().requires_grad_()};
      return torch::autograd::grad(chamfer(leaves), leaves);
    };
    const Tensors clouds{at::rand({2, 19, 3}), at::rand({2, 37, 3})};
    const Tensors found = gradients(clouds, 1);
    const Tensors moved{clouds[0].to(at::kDouble), clouds[1].to(at::kDouble)};
    for (size_t side = 0; side < 2; ++side) {
      for (int64_t i = 0; i < moved[side].numel(); ++i) {
        const auto value_after = [&](double step) {
          moved[side].view(-1)[i] += step;
          return chamfer(moved)[0].item<double>();
        };
        const double above = value_after(1e-7);
        CHECK(found[side].view(-1)[i].item<double>() ==
              doctest::Approx((above - value_after(-2e-7)) / 2e-7).epsilon(1e-6));
        value_after(1e-7);
      }
    }
    const Tensors large{at::rand({2, 300, 3}), at::rand({2, 5000, 3})};
    CHECK(at::cat(gradients(large, 1), 1).equal(at::cat(gradients(large, 3), 1)));
    CHECK(at::cat(gradients({clouds[0], clouds[0]}, 1)).eq(0).all().item<bool>());
  }
}

TEST_CASE("grouping and softmax pooling equal their references") {
  Random random(5);
  at::manual_seed(5);
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t points = draw_size(random);
    const int64_t channels = std::array{1, 3, 16, 37, 64}.at(random.below(5));
    const at::Tensor indices = at::randint(points, {2, draw_size(random), 2 + random.below(16)}, at::kLong);
    const at::Tensor members = at::randn({2, indices.size(1), indices.size(2), channels});
    const auto grouped = [&](auto group) {
      return [&, group](const Tensors& in) {
        return Tensors{
            group({in[0], indices, in.size() > 1 ? in[1] : at::Tensor(), in.size() > 2 ? in[2] : at::Tensor()})};
      };
    };
    Tensors inputs{at::randn({2, points, channels}), at::randn({2, indices.size(1), channels}), members};
    inputs.resize(1 + trial % 3);
    CAPTURE(trial);
    check_parity(grouped(ops::group), grouped(ops::group_reference), inputs, 1e-4);
    const auto pooled = [](auto pool) { return [=](const Tensors& in) { return Tensors{pool(in[0], in[1])}; }; };
    check_parity(pooled(ops::softmax_pool), pooled(ops::softmax_pool_reference),
                 {at::randn_like(members) * (trial % 2 == 0 ? 1 : 8) + 200, members}, 1e-5);
  }
}

TEST_CASE("dense layers, narrow MLPs and moments equal their references") {
  Random random(6);
  at::manual_seed(6);
  // Eighths: sums are exact, so that no activation is on one side of zero in float32 and on the other in float64.
  const auto exact = [](at::IntArrayRef sizes) { return at::randint(-8, 9, sizes, at::kFloat) / 8; };
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t rows = 1 + draw_size(random);
    const int64_t channels = std::array{3, 16, 37, 64}.at(random.below(4));
    const int64_t outputs = 1 + random.below(40);
    const auto layer = [&](auto dense) {
      return [=](const Tensors& in) {
        return Tensors{dense({{in[0], in[1]}, {in[2], in[3]}, in[4], std::array{0.0, 0.01, 1.0}.at(trial % 3)})};
      };
    };
    CAPTURE(trial);
    check_parity(layer(ops::dense), layer(ops::dense_reference),
                 {exact({2, rows, channels}), exact({2, rows, 5}), exact({outputs, channels}), exact({outputs, 5}),
                  trial % 2 == 0 ? exact({outputs}) : exact({2, outputs})},
                 1e-4);

    const int64_t width = 16 * (1 + random.below(16));
    const auto mlp = [](auto narrow) {
      return [=](const Tensors& in) { return Tensors{narrow({in[0], in[1], in[2], in[3], in[4]})}; };
    };
    check_parity(mlp(ops::narrow_mlp), mlp(ops::narrow_mlp_reference),
                 {exact({rows, channels}), exact({width, channels}), exact({width}), exact({48, width}), exact({48})},
                 1e-4);

    const auto both = [](auto moments) {
      return [=](const Tensors& in) {
        const auto [mean, covariance] = moments(in[0]);
        return Tensors{at::cat({covariance, mean.unsqueeze(0) - 50}).to(in[0].dtype())};
      };
    };
    check_parity(both(ops::moments), both(ops::moments_reference), {at::randn({rows, channels}) + 50}, 1e-4);
  }
}

TEST_CASE("the upsampler has the size and the check values of its authors' network") {
  using namespace points;
  const auto cloud = [](int64_t size, double c) {
    const at::Tensor i = at::arange(2 * size * 3, at::kDouble);
    const at::Tensor places = (0.001 * c * i * i + i).sin().view({2, size, 3});
    return 0.5 * places / places.norm(2, 2, /*keepdim=*/true);
  };
  const std::map<std::string, std::array<double, 6>> rows{
      {"released", {7.65432959, 14.6119502, 16.5955569, 6.21156765e-09, 38.861843, 459.461644}},
      {"per_point", {7.65432959, 32.7032899, 77.9353026, 0.0190918388, 137.384761, 1611.73017}}};
  for (const auto& [basis, expected] : rows) {
    Upsampler model({.basis = basis});
    fill_with_pattern(model);
    CHECK(count_parameters(model) == 5'528'296);
    CHECK(model.parameters().size() == 202);
    Tensors trained = model.parameters();
    std::erase_if(trained, [](const at::Tensor& parameter) { return !parameter.requires_grad(); });
    CHECK(at::flatten_dense_tensors(trained).numel() == 5'528'296 - 44'224);

    const at::Tensor input = cloud(512, 1);
    const Terms terms =
        normalise_losses(sum_losses(input, model.forward(input), cloud(2048, 2), ops::Distance::squared),
                         {{"samples", at::full({}, 2, at::kDouble)}});
    Tensors found;
    at::Tensor total = at::zeros({}, at::kDouble);
    for (const LossLayout::Term& term : make_loss_layout().terms)
      total = total + term.weight * found.emplace_back(terms.at(term.name));
    found.insert(found.end(), {total, at::flatten_dense_tensors(torch::autograd::grad({total}, trained)).norm()});
    for (size_t i = 0; i < expected.size(); ++i)
      CHECK(found.at(i).item<double>() == doctest::Approx(expected[i]).epsilon(2e-8).scale(0));
  }
}

TEST_CASE("each point is the own of one patch, and no patch holds a point twice") {
  Random random(7);
  for (const int64_t size : {128, 129, 1000, 5003}) {
    std::vector<Point> cloud(size);
    for (Point& point : cloud) point = {5e6 + random.uniform(), std::round(3 * random.uniform()), 0};
    std::vector<int> owners(size);
    for (auto [members, own] : points::cover_with_patches(cloud, 128)) {
      for (const int64_t member : std::span(members).first(own)) ++owners.at(member);
      std::ranges::sort(members);
      CHECK(members.size() == 128);
      CHECK(std::ranges::adjacent_find(members) == members.end());
    }
    CHECK(std::ranges::count(owners, 1) == size);
  }
}

}  // namespace
}  // namespace lockstep::test
