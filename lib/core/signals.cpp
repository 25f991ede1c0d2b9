#include "lib/core/signals.h"

#include <pthread.h>

#include <atomic>
#include <csignal>

namespace lockstep {
namespace {

std::atomic<int> caught = 0;
static_assert(std::atomic<int>::is_always_lock_free, "a signal handler may only use lock-free atomics");

// A shell makes its background jobs ignore SIGINT, so that Ctrl-C reaches only the foreground job.
void handle_ctrl_c_unless_ignored(const struct sigaction& action) {
  struct sigaction present{};
  sigaction(SIGINT, nullptr, &present);
  if (present.sa_handler != SIG_IGN) sigaction(SIGINT, &action, nullptr);
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { caught = signal; };
  action.sa_flags = SA_RESTART;
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGUSR1, SIGUSR2, SIGTERM}) {
    sigaction(signal, &action, nullptr);
    sigaddset(&signals, signal);
  }
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);  // The process may have inherited the launcher's signal mask.
  action.sa_flags |= static_cast<int>(SA_RESETHAND);
  if (caught != SIGINT) handle_ctrl_c_unless_ignored(action);
}

void release_stop_signals() {
  for (const int signal : {SIGUSR1, SIGUSR2, SIGTERM}) std::signal(signal, SIG_DFL);
  handle_ctrl_c_unless_ignored({});
  if (caught != 0) std::raise(caught);
}

std::optional<std::string> caught_stop_signal() {
  const int signal = caught;
  if (signal == 0) return std::nullopt;
  if (signal == SIGINT) return "SIGINT (Ctrl-C)";
  return signal == SIGTERM ? "SIGTERM" : (signal == SIGUSR1 ? "SIGUSR1" : "SIGUSR2");
}

}  // namespace lockstep
