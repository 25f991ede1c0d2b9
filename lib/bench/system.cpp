#include "lib/bench/system.h"

#include <sys/utsname.h>
#include <torch/version.h>
#include <unistd.h>

#include "lib/comm/all_reduce_method.h"
#include "lib/core/text.h"
#include "lib/core/version.h"

namespace lockstep {
namespace {

std::string cpu_name() {
  const std::string info = read_file("/proc/cpuinfo");
  // Arm processors have no name there, only a number.
  const size_t start = info.find(':', std::min(info.find("model name"), info.find("CPU part")));
  return start == std::string::npos ? "unknown"
                                    : std::string(trim(info.substr(start + 1, info.find('\n', start) - start)));
}

}  // namespace

Json describe_system(const World& world) {
  const Device& device = world.devices.device();
  utsname names{};
  uname(&names);
  return {{"ranks", world.comm.size()},
          {"hosts", world.topology.hosts()},
          {"cpu", cpu_name()},
          {"instruction_set", hardware_kind(Device())},
          {"cores_a_rank", world.cores()},
          {"memory_bytes", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)},
          {"gpu", device.is_gpu() ? Json(device.card().name) : Json()},
          {"communicator", world.devices.comm().name()},
          {"all_reduce", all_reduce_method(world.devices.comm())},
          {"lockstep", fmt::format("{} ({})", version(), commit())},
          {"libtorch", TORCH_VERSION},
          {"mpi", mpi_version()},
          {"cuda", gpu::toolkit() ? Json(gpu::toolkit().value()) : Json()},
          {"linux", names.release}};
}

}  // namespace lockstep
