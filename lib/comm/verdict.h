#pragma once

// Tells a hang from slow work, given what each rank last said.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace lockstep {

/// The settings of these names under `train`.
struct Deadlines {
  double timeout_seconds = 600;
  double slow_timeout_seconds = 3600;
};

/// Sent as it is.
struct Heartbeat {
  using Text = std::array<char, 72>;

  Text activity{};
  Text awaited{};           ///< Empty unless the rank waits in a collective.
  double idle_seconds = 0;  ///< Since it last got something done.
  bool may_be_slow = false;
  bool is_signalled = false;  ///< From rank 0: any rank is.

  bool is_overdue(const Deadlines& deadlines) const {
    return awaited[0] != 0 && idle_seconds > deadlines.timeout_seconds;
  }
};

struct RankReport {
  std::string host;
  std::optional<Heartbeat> last;
  double silent_seconds = 0;
};

/// Below this, silence may only mean a busy host.
constexpr double kShortestSilence = 3;

/// What is wrong, if the job hangs. `ranks` are by rank.
std::optional<std::string> find_hang(std::span<const RankReport> ranks, const Deadlines& deadlines);

}  // namespace lockstep
