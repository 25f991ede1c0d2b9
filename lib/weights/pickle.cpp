#include "lib/weights/pickle.h"

#include <bit>
#include <cstring>
#include <map>

#include "lib/core/error.h"

namespace lockstep {
namespace {

using Kind = Pickled::Kind;

/// The pickle machine; Python's pickletools documents the opcodes.
class Machine {
 public:
  Machine(std::string_view& bytes, std::deque<Pickled>& values) : bytes_(bytes), values_(values) {}

  const Pickled& run() {
    for (uint64_t opcode = number(1); opcode != '.'; opcode = number(1)) {
      if (!push_constant(opcode) && !build(opcode) && !keep_books(opcode)) {
        bad_input("its pickle has the opcode {:#04x}, which protocols 2 to 5 do not use for weights", opcode);
      }
    }
    return *pop();
  }

 private:
  bool push_constant(uint64_t opcode) {
    switch (opcode) {
      case 'N':  // None
        return push({});
      case 'G':  // A float
        return push({.kind = Kind::real, .real = std::bit_cast<double>(__builtin_bswap64(number(8)))});
      case 0x88:  // True
      case 0x89:  // False
        return push({Kind::integer, opcode == 0x88 ? 1 : 0});
      case 'K':
        return push({Kind::integer, static_cast<int64_t>(number(1))});
      case 'M':
        return push({Kind::integer, static_cast<int64_t>(number(2))});
      case 'J':
        return push({Kind::integer, static_cast<int32_t>(number(4))});
      case 0x8a:  // Integers of any length
      case 0x8b:
        return push(long_integer(take(number(opcode == 0x8a ? 1 : 4))));
      case 'U':  // Text and bytes, by the size of their length
      case 'C':
      case 0x8c:
        return push({Kind::text, 0, std::string(take(number(1)))});
      case 'T':
      case 'B':
      case 'X':
        return push({Kind::text, 0, std::string(take(number(4)))});
      case 0x8d:
      case 0x8e:
      case 0x96:
        return push({Kind::text, 0, std::string(take(number(8)))});
      default:
        return false;
    }
  }

  bool build(uint64_t opcode) {
    switch (opcode) {
      case ')':  // An empty tuple, list or set
      case ']':
      case 0x8f:
        return push({Kind::sequence});
      case '}':
        return push({Kind::mapping});
      case 0x85:  // Short tuples
      case 0x86:
      case 0x87:
        return push({.kind = Kind::sequence, .items = pop(opcode - 0x84)});
      case 't':  // A tuple, list or frozen set
      case 'l':
      case 0x91:
        return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case 'a':
        return append(pop(1));
      case 'e':
      case 0x90:
        return append(pop_to_mark());
      case 's':
        return set_entries(pop(2));
      case 'u':
        return set_entries(pop_to_mark());
      case 'c': {
        const std::string module(line());
        return push({Kind::name, 0, module + "." + std::string(line())});
      }
      case 0x93: {
        const auto parts = pop(2);
        return push({Kind::name, 0, parts[0]->text + "." + parts[1]->text});
      }
      case 'R':  // A call, or a new object with or without keywords
      case 0x81:
      case 0x92: {
        const auto parts = pop(opcode == 0x92 ? 3 : 2);
        return push({Kind::call, 0, parts[0]->kind == Kind::name ? parts[0]->text : "", parts[1]->items});
      }
      case 'o':  // An object of an old-style class
        pop_to_mark();
        return push({});
      case 'Q':
        return push({.kind = Kind::reference, .items = pop()->items});
      default:
        return false;
    }
  }

  bool keep_books(uint64_t opcode) {
    switch (opcode) {
      case 0x80:  // The protocol, and frames
      case 0x95:
        take(opcode == 0x80 ? 1 : 8);
        return true;
      case '(':
        marks_.push_back(stack_.size());
        return true;
      case 'b':  // An object's state, which is dropped
      case '0':
        pop();
        return true;
      case '1':
        pop_to_mark();
        return true;
      case 'q':
      case 'r':
      case 0x94: {
        const uint64_t place = opcode == 0x94 ? memo_.size() : number(opcode == 'q' ? 1 : 4);
        memo_[place] = &top();
        return true;
      }
      case 'h':
      case 'j': {
        const auto found = memo_.find(number(opcode == 'h' ? 1 : 4));
        if (found == memo_.end()) damaged();
        stack_.push_back(found->second);
        return true;
      }
      default:
        return false;
    }
  }

  [[noreturn]] static void damaged() { bad_input("its pickle is damaged"); }

  static Pickled long_integer(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return {};
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return {Kind::integer, value};
  }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size()) bad_input("the file is truncated inside its pickle");
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(bytes_.find('\n'));
    take(1);
    return text;
  }

  bool push(Pickled value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }

  Pickled& top() {
    if (stack_.empty()) damaged();
    return *stack_.back();
  }

  const Pickled* pop() { return pop(1).front(); }

  std::vector<const Pickled*> pop(size_t count) {
    if (count > stack_.size()) damaged();
    std::vector<const Pickled*> popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  std::vector<const Pickled*> pop_to_mark() {
    if (marks_.empty()) damaged();
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  bool append(const std::vector<const Pickled*>& items) {
    if (top().kind == Kind::sequence) top().items.insert(top().items.end(), items.begin(), items.end());
    return true;
  }

  bool set_entries(const std::vector<const Pickled*>& items) {
    for (size_t i = 0; i + 1 < items.size(); i += 2) top().entries.emplace_back(items[i], items[i + 1]);
    return true;
  }

  std::string_view& bytes_;
  std::deque<Pickled>& values_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Pickled*> memo_;
};

}  // namespace

const Pickled& Unpickler::read(std::string_view& bytes) { return Machine(bytes, values_).run(); }

}  // namespace lockstep
