#include "lib/comm/polling.h"

#include <c10/util/ScopeExit.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace lockstep::polling {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

constexpr microseconds kIdleLook{10};      // A poll that moves data takes longer than this.
constexpr microseconds kLongestRun{3000};  // Sleep at least this often: with many sockets, even idle polls are slow.
constexpr microseconds kLostSlice{500};    // A yield that takes this long has let another thread compute.
constexpr microseconds kNap{1000};         // The socket buffers keep the link busy during a sleep this short.

struct Waiters {
  std::mutex mutex;
  std::condition_variable arrived;
  std::atomic<int> count = 0;
};

// Never destroyed, because a failing job exits while its threads poll.
Waiters& waiters() {
  static auto* const instance = new Waiters;
  return *instance;
}

class Pace {
 public:
  void pause() {
    const Clock::time_point start = Clock::now();
    if (!shares_core_ || waiters().count > 0) {
      std::this_thread::yield();
      rested_ = Clock::now();
      shares_core_ = rested_ - start > kLostSlice;
    } else if (start - resumed_ < kIdleLook || start - rested_ > kLongestRun) {
      std::unique_lock lock(waiters().mutex);
      waiters().arrived.wait_for(lock, kNap, [] { return waiters().count > 0; });
      rested_ = Clock::now();
    }
    resumed_ = Clock::now();
  }

 private:
  bool shares_core_ = false;
  Clock::time_point resumed_;
  Clock::time_point rested_;
};

thread_local Pace* pace = nullptr;

}  // namespace

void paced(const std::function<void()>& collective) {
  Pace own;
  pace = &own;
  const auto leave = c10::make_scope_exit([] { pace = nullptr; });
  collective();
}

void await(const std::function<void()>& wait) {
  {
    const std::scoped_lock lock(waiters().mutex);
    ++waiters().count;
  }
  const auto leave = c10::make_scope_exit([] { --waiters().count; });
  waiters().arrived.notify_all();
  wait();
}

void pause() {
  if (pace == nullptr) return std::this_thread::yield();
  pace->pause();
}

}  // namespace lockstep::polling
