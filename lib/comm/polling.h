#pragma once

// Controls how the communication thread polls inside MPI, which calls sched_yield() after each poll of the network. On
// a core that is shared with compute threads, every such call gives away a whole time slice, and the link goes idle. So
// this module overrides sched_yield(). Inside paced(), it keeps polling while data moves and otherwise sleeps briefly,
// because a thread that wakes from sleep gets the core back immediately. The system's sched_yield() is used when the
// thread has a core to itself, while any thread waits for a result, and on all other threads.

#include <functional>

namespace lockstep::polling {

/// Runs `collective` with this pacing. Call it on a thread that runs alongside the compute threads.
void paced(const std::function<void()>& collective);

/// Runs `wait` with pacing suspended. Call it on a compute thread that blocks for a result. Open MPI lets one thread
/// poll on behalf of all threads, so also use it around a collective that the caller runs itself.
void await(const std::function<void()>& wait);

}  // namespace lockstep::polling
