#include <ATen/ATen.h>

#include <ctime>

#include "lib/bench/all_ranks.h"
#include "lib/bench/doctor/probes.h"
#include "lib/bench/doctor/verdict.h"
#include "lib/core/clock.h"
#include "lib/core/pulse.h"

namespace lockstep::doctor {

Json probe_compute(double seconds, int threads, World& world) {
  constexpr double kWindowSeconds = 0.1;
  const at::NoTF32Guard in_float32;  // An earlier training run may have allowed TF32.
  const Device& device = world.devices.device();
  const int64_t side = device.is_gpu() ? 4096 : 384;
  const at::Tensor factor =
      at::ones({device.is_gpu() ? side : side * threads, side}, at::dtype(at::kFloat).device(device.id()));
  const at::Tensor square = factor.narrow(0, 0, side).clone();
  at::Tensor product = at::mm(factor, square);
  device.wait_until_idle();
  barrier(world.comm, kBench);

  std::vector<double> rates;
  const std::clock_t cpu_before = std::clock();
  const Stopwatch whole;
  while (whole.seconds() < seconds) {
    const Stopwatch window;
    double flop = 0;
    for (; window.seconds() < kWindowSeconds; flop += 2.0 * static_cast<double>(factor.numel() * side)) {
      at::mm_out(product, factor, square);
      device.wait_until_idle();
    }
    rates.push_back(flop / window.seconds());
    pulse::beat();
  }
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
  const auto tenth = divide_up(std::ssize(rates), 10);
  return gather_json(world.comm,
                     {{"flop_per_second", median(rates)},
                      {"early", median({rates.begin(), rates.begin() + tenth})},
                      {"late", median({rates.end() - tenth, rates.end()})},
                      {"cpu_share", device.is_gpu() ? 1 : cpu_seconds / (threads * whole.seconds())},
                      {"is_right", product.eq(side).all().item<bool>()}},
                     kBench);
}

}  // namespace lockstep::doctor
