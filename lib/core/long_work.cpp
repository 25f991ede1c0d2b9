#include "lib/core/long_work.h"

#include <utility>

#include "lib/core/pulse.h"

namespace lockstep {
namespace {

thread_local std::function<bool(double)> listener;

}  // namespace

void report_long_work(double done) {
  pulse::beat();
  if (listener && listener(done)) throw Interrupted();
}

PartOfLongWork::PartOfLongWork(int64_t number, int64_t parts) : outer_(std::move(listener)) {
  listener = [=, this](double done) {
    return outer_ && outer_((static_cast<double>(number) + done) / static_cast<double>(parts));
  };
}

PartOfLongWork::~PartOfLongWork() { listener = std::move(outer_); }

LongWorkListener::LongWorkListener(std::function<bool(double)> should_stop)
    : outer_(std::exchange(listener, std::move(should_stop))) {}

LongWorkListener::~LongWorkListener() { listener = std::move(outer_); }

}  // namespace lockstep
