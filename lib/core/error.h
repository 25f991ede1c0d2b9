#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace lockstep {

enum class ExitStatus { finished = 0, failed = 1, bad_input = 2, paused = 75 };

/// The user's files or settings are at fault, so running the job again will not help.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The host has no more memory for tensors.
class OutOfHostMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A disk or a quota is full.
class OutOfDiskSpace : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Throws an InputError. The message should say where (file or key), what was found, what was expected, and what to
/// try.
template <class... Args>
[[noreturn]] void bad_input(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws a std::runtime_error, for faults of the system or of the program rather than of the user's input.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw std::runtime_error(fmt::format(format, std::forward<Args>(args)...));
}

/// Runs `action`, and puts `where` before the message of an InputError that it throws.
template <class Action>
decltype(auto) with_context(const std::string& where, Action&& action) {
  try {
    return std::forward<Action>(action)();
  } catch (const InputError& error) {
    bad_input("{}: {}", where, error.what());
  }
}

}  // namespace lockstep
