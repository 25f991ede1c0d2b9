#include "lib/comm/polling.h"

#include <c10/util/ScopeExit.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace lockstep {
namespace {

using std::chrono::microseconds;

constexpr microseconds kIdleLook{10};    // One that moves data takes longer.
constexpr microseconds kLostSlice{500};  // A yield that takes this long has let another thread compute.
constexpr microseconds kNap{1000};       // Socket buffers bridge it.

thread_local Polling* running = nullptr;

int yield_to_system() { return static_cast<int>(syscall(SYS_sched_yield)); }

}  // namespace

void Polling::run(const std::function<void()>& collective) {
  shares_core_ = false;
  running = this;
  const auto leave = c10::make_scope_exit([] { running = nullptr; });
  collective();
}

void Polling::await(const std::function<void()>& wait) {
  const auto count = [this](int change) {
    const std::scoped_lock lock(mutex_);
    waiters_ += change;
  };
  count(1);
  const auto leave = c10::make_scope_exit([&] { count(-1); });
  awaited_.notify_one();
  wait();
}

void Polling::pause() {
  const Clock::time_point start = Clock::now();
  const bool has_worked = start - resumed_ > kIdleLook;
  if (!shares_core_ || (!has_worked && !nap_unless_awaited())) {
    yield_to_system();
    shares_core_ = Clock::now() - start > kLostSlice;
  }
  resumed_ = Clock::now();
}

bool Polling::nap_unless_awaited() {
  std::unique_lock lock(mutex_);
  return !awaited_.wait_for(lock, kNap, [&] { return waiters_ > 0; });
}

}  // namespace lockstep

extern "C" [[gnu::visibility("default")]] int sched_yield() noexcept {
  if (lockstep::running == nullptr) return lockstep::yield_to_system();
  lockstep::running->pause();
  return 0;
}
