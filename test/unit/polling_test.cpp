#include "lib/comm/polling.h"

#include <doctest/doctest.h>
#include <sched.h>
#include <sys/resource.h>

#include <thread>

namespace lockstep::test {
namespace {

/// How often this thread has slept. Yields do not count.
int64_t sleeps() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

int64_t sleeps_in_yields(int64_t count) {
  const int64_t before = sleeps();
  for (int64_t i = 0; i < count; ++i) polling::pause();
  return sleeps() - before;
}

TEST_CASE("a polling thread naps on a core that computes, unless its result is awaited") {
  int64_t beside_computing = 0;
  int64_t awaited = 0;
  int64_t outside = 0;
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    const std::jthread computing([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
    polling::paced([&] { beside_computing = sleeps_in_yields(300); });
    polling::await([&] { polling::paced([&] { awaited = sleeps_in_yields(50); }); });
    outside = sleeps_in_yields(50);
  }).join();
  CHECK(beside_computing >= 10);
  CHECK(awaited < 5);
  CHECK(outside < 5);
}

}  // namespace
}  // namespace lockstep::test
