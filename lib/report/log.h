#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <string_view>

#include "lib/core/files.h"

namespace lockstep {

/// The log that the user reads. It goes to standard output and, after attach(), also to a file. Main thread only.
class Log {
 public:
  /// Every rank has a Log, but only the one with `speaks` prints, so callers need not check their rank.
  explicit Log(bool speaks);

  /// Appends the log to `path`, starting with the lines logged so far.
  void attach(const Path& path);

  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) {
    say(format, fmt::format(format, std::forward<Args>(args)...));
  }

  template <class... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    say(format, "warning: " + fmt::format(format, std::forward<Args>(args)...));
  }

  /// Logs text of several lines, such as a command's help.
  void paragraphs(const std::string& text) { say("\n", text); }

  /// Logs a progress line. A terminal shows the progress bar instead of it, but the file always gets the line.
  void routine(const std::string& line);

  /// The width of the terminal, or 0 if the output is not a terminal.
  int columns() const { return columns_; }

  /// Replaces the status line at the bottom of the terminal. An empty text removes it.
  void set_status(const std::string& text);

 private:
  /// Line breaks in `text` stay only if `format` has one. All other control characters are escaped.
  void say(fmt::string_view format, const std::string& text);
  void record(const std::string& line);
  void print(const std::string& lines, const std::string& status);

  bool speaks_;
  int columns_;
  std::string status_;
  std::string unrecorded_;
  std::optional<File> file_;
};

/// Returns a line for the log file: the local time, then the text.
std::string timestamped(std::string_view text);

}  // namespace lockstep
