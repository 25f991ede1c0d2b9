#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>

#include "lib/core/files.h"

namespace lockstep {

/// What the user reads: standard output and, once attached, a file. Main thread only.
class Log {
 public:
  /// Every rank has a log, and all but one are silent, so callers need not ask which rank they are.
  explicit Log(bool speaks);

  /// Appends to `path` from now on, beginning with what was said so far.
  void attach(const Path& path);

  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) {
    say(fmt::format(format, std::forward<Args>(args)...));
  }

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    say("warning: " + fmt::format(format, std::forward<Args>(args)...));
  }

  /// A line that a progress bar makes needless on a terminal. The file gets it in any case.
  void routine(const std::string& line);

  /// 0 unless a person is watching.
  int columns() const { return columns_; }

  /// Replaces the last line of the terminal; an empty text removes it.
  void set_status(const std::string& text);

 private:
  void say(const std::string& line);
  void record(const std::string& line);
  void print(const std::string& lines, const std::string& status);

  bool speaks_;
  int columns_;
  std::string status_;
  std::string unrecorded_;
  std::optional<File> file_;
};

/// A line of the log file: the local time, then the text.
std::string timestamped(std::string_view text);

}  // namespace lockstep
