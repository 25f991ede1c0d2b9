#pragma once

// A reader of users' files runs on any thread of any rank, where it has no log. It records here what it had to assume
// or leave out, and the command logs each topic once, with one file as the example. All functions are thread-safe.

#include <string>
#include <vector>

namespace lockstep {

struct Notice {
  enum class Level { info, warning };

  Level level = Level::info;
  std::string topic;   ///< Notices of one topic are logged as one. The topic itself is not shown.
  std::string where;   ///< The file or sample. Reading it twice gives one notice.
  std::string text;    ///< A clause that follows `where` and a colon.
  int64_t others = 0;  ///< The number of further places with this topic.
};

/// Records something that was read in a way that is almost certainly right.
void note(const std::string& topic, const std::string& where, const std::string& text);
/// Records something that the user should check.
void note_warning(const std::string& topic, const std::string& where, const std::string& text);

/// Returns one notice for each topic, that of the first place in sorted order, and forgets them all.
std::vector<Notice> take_notices();

}  // namespace lockstep
