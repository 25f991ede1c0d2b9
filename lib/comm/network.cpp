#include "lib/comm/network.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

namespace lockstep::network {
namespace {

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::error_code missing;
  return {std::filesystem::directory_iterator(folder, missing), {}};
}

std::string address_text(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  if (address != nullptr)
    getnameinfo(address, sizeof(sockaddr_storage), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

std::string interface_of(int socket) {
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  getsockname(socket, reinterpret_cast<sockaddr*>(&own), &size);
  std::string name = address_text(reinterpret_cast<sockaddr*>(&own));
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return name;
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    if (address_text(each->ifa_addr) == name) name = each->ifa_name;
  }
  freeifaddrs(all);
  return name;
}

}  // namespace

std::map<std::string, int64_t> tcp_bytes_received() {
  std::map<std::string, int64_t> bytes;
  for (const auto& entry : entries_of("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.filename());
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0)
      bytes[interface_of(descriptor)] += static_cast<int64_t>(info.tcpi_bytes_received);
  }
  return bytes;
}

double rated_bytes_per_second(const std::string& interface) {
  ethtool_cmd settings{.cmd = ETHTOOL_GSET};
  ifreq request{};
  interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
  request.ifr_data = reinterpret_cast<char*>(&settings);
  const int any_socket = socket(AF_INET, SOCK_DGRAM, 0);
  const bool is_known = ioctl(any_socket, SIOCETHTOOL, &request) == 0 &&
                        ethtool_cmd_speed(&settings) != static_cast<uint32_t>(SPEED_UNKNOWN);
  close(any_socket);
  return is_known ? ethtool_cmd_speed(&settings) * 1e6 / 8 : 0;
}

std::vector<std::string> active_rdma_adapters() {
  std::vector<std::string> names;
  for (const auto& adapter : entries_of("/sys/class/infiniband")) {
    for (const auto& port : entries_of(adapter / "ports")) {
      std::string state;
      if (!std::getline(std::ifstream(port / "state"), state) || !state.ends_with(" ACTIVE")) continue;
      names.push_back(adapter.filename());
      break;
    }
  }
  return names;
}

bool has_rdma_device_open() {
  return std::ranges::any_of(entries_of("/proc/self/fd"), [](const std::filesystem::path& entry) {
    std::error_code closed;
    const std::string target = read_symlink(entry, closed);
    return target.starts_with("/dev/infiniband/") || target.starts_with("/dev/cxi") || target.starts_with("/dev/hfi");
  });
}

}  // namespace lockstep::network
