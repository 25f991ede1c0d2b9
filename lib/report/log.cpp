#include "lib/report/log.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include "lib/core/text.h"
#include "lib/report/terminal.h"

namespace lockstep {

std::string timestamped(std::string_view text) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%F %T", localtime_r(&now, &local));
  return fmt::format("{}  {}\n", stamp.data(), text);
}

Log::Log(bool speaks) : speaks_(speaks), columns_(speaks ? terminal_columns() : 0) {}

void Log::attach(const Path& path) {
  if (!speaks_) return;
  file_.emplace(path, File::Mode::append).write(bytes_of(unrecorded_));
  unrecorded_.clear();
}

void Log::say(fmt::string_view format, const std::string& text) {
  if (!speaks_) return;
  const std::string line = printable(text, /*keeps_lines=*/std::ranges::count(format, '\n') > 0);
  print(line + "\n", status_);
  record(line);
}

void Log::routine(const std::string& line) {
  if (columns_ > 0) {
    record(line);
  } else {
    say("", line);
  }
}

void Log::set_status(const std::string& text) {
  if (columns_ > 0) print("", text.substr(0, columns_ - 1));
}

void Log::record(const std::string& line) {
  if (file_) {
    file_->write(bytes_of(timestamped(line)));
  } else {
    unrecorded_ += timestamped(line);
  }
}

// mpirun forwards only whole lines, so the status ends with a newline, and is replaced by moving the cursor up.
void Log::print(const std::string& lines, const std::string& status) {
  constexpr const char* kEraseLineAbove = "\x1b[1A\x1b[2K";
  const std::string text = (status_.empty() ? "" : kEraseLineAbove) + lines + (status.empty() ? "" : status + "\n");
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
  status_ = status;
}

}  // namespace lockstep
