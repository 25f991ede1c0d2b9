#include "lib/graph/run/numbers.h"

#include <cmath>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep::graph {
namespace {

enum class Gives { integer, real, boolean, like_arguments };

struct Function {
  size_t arguments;
  Gives gives;
  double (*apply)(double, double);
};

// Sizes are far below 2^53, so doubles hold them exactly.
const std::map<std::string, Function>& functions() {
  using enum Gives;
  static const std::map<std::string, Function> all{
      {"add", {2, like_arguments, [](double a, double b) { return a + b; }}},
      {"sub", {2, like_arguments, [](double a, double b) { return a - b; }}},
      {"mul", {2, like_arguments, [](double a, double b) { return a * b; }}},
      {"truediv", {2, real, [](double a, double b) { return a / b; }}},
      {"floordiv", {2, like_arguments, [](double a, double b) { return std::floor(a / b); }}},
      {"mod", {2, like_arguments, [](double a, double b) { return a - b * std::floor(a / b); }}},
      {"pow", {2, like_arguments, [](double a, double b) { return std::pow(a, b); }}},
      {"lshift", {2, integer, [](double a, double b) { return a * std::exp2(b); }}},
      {"rshift", {2, integer, [](double a, double b) { return std::floor(a / std::exp2(b)); }}},
      {"max", {2, like_arguments, [](double a, double b) { return std::max(a, b); }}},
      {"min", {2, like_arguments, [](double a, double b) { return std::min(a, b); }}},
      {"eq", {2, boolean, [](double a, double b) -> double { return a == b ? 1 : 0; }}},
      {"ne", {2, boolean, [](double a, double b) -> double { return a != b ? 1 : 0; }}},
      {"lt", {2, boolean, [](double a, double b) -> double { return a < b ? 1 : 0; }}},
      {"le", {2, boolean, [](double a, double b) -> double { return a <= b ? 1 : 0; }}},
      {"gt", {2, boolean, [](double a, double b) -> double { return a > b ? 1 : 0; }}},
      {"ge", {2, boolean, [](double a, double b) -> double { return a >= b ? 1 : 0; }}},
      {"and_", {2, boolean, [](double a, double b) -> double { return a != 0 && b != 0 ? 1 : 0; }}},
      {"or_", {2, boolean, [](double a, double b) -> double { return a != 0 || b != 0 ? 1 : 0; }}},
      {"not", {1, boolean, [](double a, double) -> double { return a == 0 ? 1 : 0; }}},
      {"neg", {1, like_arguments, [](double a, double) { return -a; }}},
      {"pos", {1, like_arguments, [](double a, double) { return a; }}},
      {"abs", {1, like_arguments, [](double a, double) { return std::abs(a); }}},
      {"float", {1, real, [](double a, double) { return a; }}},
      {"sqrt", {1, real, [](double a, double) { return std::sqrt(a); }}},
      {"int", {1, integer, [](double a, double) { return std::trunc(a); }}},
      {"trunc", {1, integer, [](double a, double) { return std::trunc(a); }}},
      {"floor", {1, integer, [](double a, double) { return std::floor(a); }}},
      {"ceil", {1, integer, [](double a, double) { return std::ceil(a); }}},
      {"round", {1, integer, [](double a, double) { return std::nearbyint(a); }}}};
  return all;
}

double as_real(const c10::IValue& number) {
  if (!number.isInt() && !number.isDouble() && !number.isBool()) bad_input("a {} is not a number", number.tagKind());
  return number.toScalar().toDouble();
}

/// Evaluates while it parses, by precedence climbing.
class Expression {
 public:
  Expression(std::string_view code, at::IntArrayRef sizes) : unread_(code), sizes_(sizes) {}

  c10::IValue evaluate() {
    c10::IValue result = binary(0);
    if (!trim(unread_).empty()) refuse();
    return result;
  }

 private:
  struct Operator {
    std::string_view text;
    const char* function;
    int precedence;
  };
  // An operator comes before those that are its beginning.
  static constexpr std::array<Operator, 15> kOperators{{{"or", "or_", 1},
                                                        {"and", "and_", 2},
                                                        {"==", "eq", 4},
                                                        {"!=", "ne", 4},
                                                        {"<=", "le", 4},
                                                        {">=", "ge", 4},
                                                        {"<", "lt", 4},
                                                        {">", "gt", 4},
                                                        {"+", "add", 5},
                                                        {"-", "sub", 5},
                                                        {"**", "pow", 8},
                                                        {"*", "mul", 6},
                                                        {"//", "floordiv", 6},
                                                        {"/", "truediv", 6},
                                                        {"%", "mod", 6}}};
  static constexpr int kNotPrecedence = 3;
  static constexpr int kMinusPrecedence = 7;
  static constexpr int kDeepest = 200;

  [[noreturn]] void refuse() const { bad_input("cannot evaluate '{}'", unread_); }

  bool take(std::string_view text) {
    unread_ = trim(unread_);
    const bool is_next = unread_.starts_with(text);
    if (is_next) unread_.remove_prefix(text.size());
    return is_next;
  }

  /// Takes a number, or a name such as math.floor or L['x'].size.
  std::string_view take_word() {
    const auto end = std::ranges::find_if_not(unread_, [](unsigned char c) {
      return std::isalnum(c) != 0 || std::string_view("_.[]'").find(static_cast<char>(c)) != std::string_view::npos;
    });
    const std::string_view word(unread_.begin(), end);
    unread_.remove_prefix(word.size());
    return word;
  }

  /// Takes operators whose precedence is above `least`.
  c10::IValue binary(int least) {
    if (++depth_ > kDeepest) refuse();
    c10::IValue left = operand();
    while (true) {
      const auto* const next =
          std::ranges::find_if(kOperators, [&](const Operator& each) { return trim(unread_).starts_with(each.text); });
      if (next == kOperators.end() || next->precedence <= least) break;
      take(next->text);
      left = compute(next->function, {left, binary(next->text == "**" ? kMinusPrecedence : next->precedence)});
    }
    --depth_;
    return left;
  }

  c10::IValue operand() {
    if (take("-")) return compute("neg", {binary(kMinusPrecedence)});
    if (take("not")) return compute("not", {binary(kNotPrecedence)});
    const std::string_view word = take_word();
    if (word.ends_with(".size") && take("()[")) {
      const std::string_view index = take_word();
      const int64_t axis = parse_integer(index.substr(0, index.size() - 1)).value_or(-1);
      if (axis < 0 || axis >= std::ssize(sizes_)) refuse();
      return sizes_[axis];
    }
    if (const auto number = parse_real(word)) return *number;
    if (!take("(")) refuse();
    c10::IValue result = binary(0);
    const std::string function(word.substr(word.rfind('.') + 1));
    if (!word.empty() && !trim(unread_).starts_with(",")) result = compute(function, {result});
    while (take(",")) result = compute(function, {result, binary(0)});
    if (!take(")")) refuse();
    return result;
  }

  std::string_view unread_;
  at::IntArrayRef sizes_;
  int depth_ = 0;
};

}  // namespace

bool is_arithmetic(const std::string& function) { return function == "ite" || functions().contains(function); }

c10::IValue compute(const std::string& function, const Stack& arguments) {
  if (function == "ite" && arguments.size() == 3) return arguments[as_real(arguments[0]) != 0 ? 1 : 2];
  const auto found = functions().find(function);
  if (found == functions().end() || found->second.arguments != arguments.size())
    bad_input("there is no function '{}' of {}", function, format_count(std::ssize(arguments), "argument"));
  const double result = found->second.apply(as_real(arguments.front()), as_real(arguments.back()));
  const Gives gives = found->second.gives;
  if (gives == Gives::boolean) return result != 0;
  const bool has_reals = std::ranges::any_of(arguments, &c10::IValue::isDouble) || result != std::trunc(result);
  if (gives == Gives::real || (gives == Gives::like_arguments && has_reals)) return result;
  if (!(std::abs(result) < 0x1p63)) bad_input("{} gives {}, which is not a size", function, result);
  return static_cast<int64_t>(result);
}

bool holds(const std::string& code, at::IntArrayRef sizes) { return as_real(Expression(code, sizes).evaluate()) != 0; }

}  // namespace lockstep::graph
