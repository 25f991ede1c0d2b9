#include "lib/report/progress.h"

#include <algorithm>
#include <cmath>

#include "lib/core/pulse.h"
#include "lib/core/text.h"

namespace lockstep {

Progress::Progress(Log& log, std::string label, int64_t total, int64_t done)
    : log_(log),
      label_(std::move(label)),
      total_(std::max(static_cast<double>(total), 1.0)),
      first_(static_cast<double>(done)),
      done_(first_) {}

Progress::~Progress() { log_.set_status(""); }

double Progress::rate() const { return (done_ - first_) / since_start_.seconds(); }

std::string Progress::time_left() const {
  return done_ > first_ ? format_duration((total_ - done_) / rate()) + " left" : "starting";
}

void Progress::update_partly(double done) {
  constexpr double kSecondsBetweenBars = 0.2;
  constexpr double kSecondsBetweenLines = 10;
  done_ = done;
  pulse::beat();
  const bool on_terminal = log_.columns() > 0;
  if (since_shown_.seconds() < (on_terminal ? kSecondsBetweenBars : kSecondsBetweenLines)) return;
  since_shown_.restart();

  const auto part_of = [&](int64_t whole) { return static_cast<int64_t>(static_cast<double>(whole) * done_ / total_); };
  const std::string figures = fmt::format("{:3}%  {}  {}", part_of(100), format_rate(rate()), time_left());
  if (!on_terminal) return log_.info("{}  {}", label_, figures);
  const int64_t width = std::clamp<int64_t>(log_.columns() - std::ssize(label_) - 50, 8, 40);
  log_.set_status(fmt::format("{}  [{:<{}}] {}", label_, std::string(part_of(width), '='), width, figures));
}

void Progress::report(const std::string& line, std::string label) {
  label_ = std::move(label);
  log_.routine(fmt::format("{}  {}", line, time_left()));
  if (log_.columns() == 0) since_shown_.restart();
}

}  // namespace lockstep
