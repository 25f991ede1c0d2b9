#pragma once

// Paces a thread that polls inside MPI, which calls sched_yield() after each look at the network. On a core that also
// computes, every such call gives away a whole time slice, and the link runs dry. So this defines sched_yield(): within
// paced() it goes on while there is work and else naps, since a sleeper gets the core back at once. On a core of its
// own, while any result is awaited, and on all other threads, it is the system's.

#include <functional>

namespace lockstep::polling {

/// Calls `collective`, on a thread that runs beside the computing ones.
void paced(const std::function<void()>& collective);

/// Calls `wait`, on a thread that would otherwise compute. Open MPI lets one thread poll for all, so this is also for a
/// collective that the caller runs itself.
void await(const std::function<void()>& wait);

}  // namespace lockstep::polling
