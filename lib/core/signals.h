#pragma once

#include <optional>
#include <string>

namespace lockstep {

/// Installs handlers that only record SIGUSR1, SIGUSR2, SIGTERM and the first SIGINT (Ctrl-C); a second SIGINT ends the
/// process. Call it again after initialising a library that may have replaced the handlers.
void catch_stop_signals();

/// Restores the default action of those signals, and raises the recorded signal again if there is one.
void release_stop_signals();

/// Returns the name of the last stop signal received, such as "SIGUSR1". Any thread may call it.
std::optional<std::string> caught_stop_signal();

}  // namespace lockstep
