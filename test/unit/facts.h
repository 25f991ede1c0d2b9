#pragma once

// Checks the facts in a message (names, numbers, keys and paths), so that a table holds however the message is worded.

#include "test/unit/support.h"

namespace lockstep::test {

using Facts = std::vector<std::string>;

inline void check_facts(const std::string& message, const Facts& present, const Facts& absent = {}) {
  CAPTURE(message);
  for (const std::string& fact : present) CHECK_MESSAGE(message.find(fact) != std::string::npos, fact);
  for (const std::string& fact : absent) CHECK_MESSAGE(message.find(fact) == std::string::npos, fact);
}

/// Checks that `action` throws an InputError whose message has all `facts`.
inline void check_refused_with(const std::function<void()>& action, const Facts& facts) {
  for (const std::string& fact : facts) check_refused(action, fact);
}

}  // namespace lockstep::test
