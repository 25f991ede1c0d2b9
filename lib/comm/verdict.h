#pragma once

// Distinguishes a hang from slow work, using the last heartbeat of each rank.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

/// The settings train.timeout_seconds and train.slow_timeout_seconds.
struct Deadlines {
  double timeout_seconds = 600;
  double slow_timeout_seconds = 3600;
};

/// One rank's status. It is sent between ranks as raw bytes.
struct Heartbeat {
  using Text = std::array<char, 72>;

  Text activity{};
  Text awaited{};           ///< The collective that the rank waits in; empty if there is none.
  double idle_seconds = 0;  ///< Time since the rank last made progress.
  bool may_be_slow = false;
  bool is_signalled = false;  ///< The sender knows of a stop signal. Rank 0 passes on those of all ranks.

  bool is_overdue(const Deadlines& deadlines) const {
    return awaited[0] != 0 && idle_seconds > deadlines.timeout_seconds;
  }
};

struct RankReport {
  std::string host;
  std::optional<Heartbeat> last;
  double silent_seconds = 0;
};

/// A silence of fewer seconds than this may only mean that the host is busy.
constexpr double kShortestSilence = 3;

/// The ranks that may judge in the place of rank 0: the powers of two and the last rank, so that they lie on many
/// hosts.
std::vector<int> deputies(int ranks);

/// The ranks to which a rank sends its heartbeats. Only rank 0 sends to all, and only while it is lost do the deputies
/// get any.
std::vector<int> heartbeat_peers(int rank, int ranks, bool root_is_lost);

/// Returns an error message if the job hangs. `ranks` is indexed by rank.
std::optional<std::string> find_hang(std::span<const RankReport> ranks, const Deadlines& deadlines);

}  // namespace lockstep
