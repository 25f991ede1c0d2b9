#pragma once

// Reads Python's pickles as plain data. Nothing that a pickle names is ever looked up, imported or called. A call is
// only recorded, with its name and arguments.

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct Pickled {
  enum class Kind {
    other,
    integer,
    text,
    sequence,  ///< A list, tuple or set.
    mapping,
    name,       ///< `text` is "module.attribute".
    call,       ///< `text` is the name that was called, and `items` are the arguments.
    reference,  ///< A persistent id of something outside the pickle; `items` identify it.
    real,
  };

  Kind kind = Kind::other;
  int64_t integer = 0;
  std::string text;
  std::vector<const Pickled*> items;
  std::vector<std::pair<const Pickled*, const Pickled*>> entries;  ///< Keys and values of a mapping or a call's result.
  double real = 0;
};

/// Owns the values that it has read. They may refer to each other in cycles.
class Unpickler {
 public:
  /// Reads one pickle of protocol 2 to 5 from the front of `bytes`, and advances `bytes` past it. Throws an InputError
  /// if the pickle is damaged or unsupported.
  const Pickled& read(std::string_view& bytes);

  /// All values that have been read, at any depth.
  const std::deque<Pickled>& values() const { return values_; }

 private:
  std::deque<Pickled> values_;
};

}  // namespace lockstep
