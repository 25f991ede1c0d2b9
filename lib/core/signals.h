#pragma once

#include <optional>
#include <string>

namespace lockstep {

/// From now on USR1, USR2 and TERM are only noted. Call it again after a library may have taken them over.
void catch_stop_signals();

/// Gives them their usual effect again, also one that has come meanwhile.
void release_stop_signals();

/// The name of the last that came, such as "SIGUSR1". Any thread may call.
std::optional<std::string> caught_stop_signal();

}  // namespace lockstep
