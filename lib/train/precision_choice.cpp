#include "lib/train/precision_choice.h"

#include "lib/device/bf16_unit.h"

namespace lockstep {
namespace {

bool has_fast_bf16(const Device& device) {
  return device.is_gpu() ? device.card().has_bf16 : bf16_unit() == Bf16Unit::avx512 || bf16_unit() == Bf16Unit::amx;
}

}  // namespace

PrecisionChoice choose_precision(const RunSettings& settings, World& world) {
  world.devices.open(settings.train.where, world.topology, world.alarm);
  const Device& device = world.devices.device();
  const char* const hardware = device.is_gpu() ? "GPU" : "processor";
  int rank = 0;
  for (const Json& of_rank : gather_json(world.comm, {{"fast", has_fast_bf16(device)}}, {"choosing the precision"})) {
    if (!of_rank.at("fast")) {
      return {"fp32", fmt::format("the {} of rank {} on {} has no fast bf16 instructions", hardware, rank,
                                  world.topology.placement(rank).host)};
    }
    ++rank;
  }
  return {"bf16", fmt::format("the {} of every rank has fast bf16 instructions", hardware)};
}

void resolve_precision(RunSettings& settings, World& world) {
  if (settings.train.precision != "auto") return;
  const PrecisionChoice choice = choose_precision(settings, world);
  settings.train.precision = choice.precision;
  settings.reason_for_precision = choice.reason;
}

void describe_precision(const RunSettings& settings, const Device& device, Log& log) {
  const std::string& precision = settings.train.precision;
  if (!settings.reason_for_precision.empty())
    log.info("train.precision=auto takes {}, because {}", precision, settings.reason_for_precision);
  if (device.is_gpu()) return;
  if (precision == "fp16") {
    log.warn(
        "fp16 has no tuned kernels on CPUs and is usually slower than fp32; train.precision=auto takes the faster of "
        "bf16 and fp32");
  } else if (precision == "bf16" && !has_fast_bf16(device)) {
    log.warn(
        "bf16 is slower than fp32 on this processor, which has no fast bf16 instructions; train.precision=auto would "
        "take fp32");
  } else if (precision == "bf16" && settings.train.tuned_kernels) {
    log.info("rank 0 multiplies bf16 matrices with {}", bf16_unit() == Bf16Unit::amx ? "AMX" : "AVX512-BF16");
  }
}

std::string rounding_hardware(const RunSettings& settings, const Device& device) {
  if (device.is_gpu() || settings.train.precision != "bf16") return hardware_kind(device);
  return fmt::format("{} (bf16: {})", hardware_kind(device), name_of(bf16_unit()));
}

}  // namespace lockstep
