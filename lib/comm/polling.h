#pragma once

// Controls how a thread polls MPI for the end of a transfer. On a core that is shared with compute threads, polling
// without a break takes half of the core, and a yield after each poll gives away a whole time slice while the link goes
// idle. So inside paced(), a thread keeps polling while data moves and otherwise sleeps briefly, because a thread that
// wakes from sleep gets the core back immediately. It only yields when it has a core to itself, while any thread waits
// for a result, and outside paced().

#include <functional>

namespace lockstep::polling {

/// Runs `collective` with this pacing. Call it on a thread that runs alongside the compute threads.
void paced(const std::function<void()>& collective);

/// Runs `wait` with pacing suspended. Call it on a compute thread that blocks for a result. Open MPI lets one thread
/// poll on behalf of all threads, so also use it around a collective that the caller runs itself.
void await(const std::function<void()>& wait);

/// Call it between two polls.
void pause();

}  // namespace lockstep::polling
