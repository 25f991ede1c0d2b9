#pragma once

// Reads Python's pickles as plain data. What a pickle names is never looked up, imported or called: a call is only
// noted, with its name and arguments.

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
    reference,  ///< To something outside the pickle; `items` say what.
    real,
  };

  Kind kind = Kind::other;
  int64_t integer = 0;
  std::string text;
  std::vector<const Pickled*> items;
  std::vector<std::pair<const Pickled*, const Pickled*>> entries;  ///< Of a mapping, or set on the result of a call.
  double real = 0;
};

/// Owns what it has read. Values may refer to each other in circles.
class Unpickler {
 public:
  /// Reads one pickle of protocol 2 to 5 from the front of `bytes`, and removes it there. Throws an InputError.
  const Pickled& read(std::string_view& bytes);

  /// All that has been read, at any depth.
  const std::deque<Pickled>& values() const { return values_; }

 private:
  std::deque<Pickled> values_;
};

}  // namespace lockstep
