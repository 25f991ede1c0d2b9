#include "lib/graph/read/graph_reader.h"

#include <torch/version.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/graph/run/numbers.h"
#include "lib/graph/run/operators.h"

namespace lockstep::graph {
namespace {

constexpr size_t kMostNodes = 200'000;
constexpr size_t kMostAxes = 64;
constexpr int kDeepest = 16;

at::ScalarType read_number_type(const Tree& code) {
  static const std::map<int, at::ScalarType> types{
      {1, at::kByte},           {2, at::kChar},  {3, at::kShort},    {4, at::kInt},         {5, at::kLong},
      {6, at::kHalf},           {7, at::kFloat}, {8, at::kDouble},   {9, at::kComplexHalf}, {10, at::kComplexFloat},
      {11, at::kComplexDouble}, {12, at::kBool}, {13, at::kBFloat16}};
  if (!types.contains(code))
    bad_input("it uses number type {} of torch.export, which is not supported", code.get<int>());
  return types.at(code);
}

Value::Axis read_size(const Tree& json) {
  const auto [kind, content] = only_member(json);
  if (kind == "as_int") return {content.get<int64_t>(), ""};
  // A size that depends on the data has no example.
  const Tree& hint = content.contains("hint") ? content.at("hint") : content.at("expr_str");
  return {hint.is_object() ? hint.at("as_int").get<int64_t>() : 1, content.at("expr_str")};
}

/// JSON has no infinity, so the schema writes it as text.
double read_real(const Tree& json) {
  if (!json.is_string()) return json;
  return json == "Infinity" ? INFINITY : (json == "-Infinity" ? -INFINITY : NAN);
}

c10::IValue read_constant(const std::string& kind, const Tree& content) {
  if (kind == "as_none") return {};
  if (kind == "as_int") return content.get<int64_t>();
  if (kind == "as_float") return read_real(content);
  if (kind == "as_bool") return content.get<bool>();
  if (kind == "as_string") return content.get<std::string>();
  if (kind == "as_complex") return c10::complex<double>(read_real(content.at("real")), read_real(content.at("imag")));
  if (kind == "as_scalar_type") return read_number_type(content);
  if (kind == "as_layout" && content == 7) return at::kStrided;
  if (kind == "as_memory_format" && content == 1) return at::MemoryFormat::Contiguous;
  if (kind == "as_memory_format" && content == 2) return at::MemoryFormat::ChannelsLast;
  if (kind == "as_memory_format" && content == 3) return at::MemoryFormat::ChannelsLast3d;
  if (kind == "as_memory_format" && content == 4) return at::MemoryFormat::Preserve;
  bad_input("an argument of the kind '{}' is not supported", kind == "as_layout" ? "sparse layout" : kind);
}

/// Returns FILE:LINE of the innermost call that is not PyTorch's own.
std::string source_in(std::string_view stack_trace) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  std::string source;
  for (size_t start = 0; (start = stack_trace.find(kFile)) != std::string_view::npos;) {
    stack_trace.remove_prefix(start + kFile.size());
    const size_t end = stack_trace.find(kLine);
    if (end == std::string_view::npos) break;
    const std::string_view path = stack_trace.substr(0, end);
    stack_trace.remove_prefix(end + kLine.size());
    if (path.find("/torch/") == std::string_view::npos && !path.ends_with("lockstep_export.py"))
      source = fmt::format("{}:{}", path.substr(path.rfind('/') + 1), stack_trace.substr(0, stack_trace.find(',')));
  }
  return source;
}

/// The stack has the form KEY,PATH,CLASS;KEY,PATH,CLASS.
std::string layer_in(std::string_view module_stack) {
  const std::string_view innermost = module_stack.substr(module_stack.rfind(';') + 1);
  const std::string_view rest = innermost.substr(innermost.find(',') + 1);
  return std::string(rest.substr(0, rest.find(',')));
}

/// Sets the node's name and operator from a target such as torch.ops.aten.add.Tensor or _operator.mul.
void resolve_target(const std::string& target, Node& node) {
  constexpr std::string_view kAten = "torch.ops.aten.";
  const size_t dot = target.rfind('.');
  const std::string last = target.substr(dot + 1);
  node.name = target;
  if (target.starts_with(kAten) && dot >= kAten.size()) {
    node.name = "aten::" + target.substr(kAten.size(), dot - kAten.size());
    node.op = find_operator(node.name, last == "default" ? "" : last);
    if (node.is_one_of({"aten::from_file", "aten::save"}) ||
        (node.op && node.op->schema().argumentIndexWithName("filename")))
      bad_input("{} reads or writes files, which a model must not do", node.describe());
    if (node.op) return;
  } else if (!target.starts_with("torch.ops.")) {
    const size_t prefix = last.find("sym_");
    if (const std::string function = prefix <= 1 ? last.substr(prefix + 4) : last; is_arithmetic(function)) {
      node.name = function;
      return;
    }
  }
  node.name = target;
  bad_input(
      "the operator {} is unknown; the trainer has the ATen operators of LibTorch {}, but neither custom operators nor "
      "control flow",
      node.describe(), TORCH_VERSION);
}

Argument constant_for(const c10::Argument& declared, const Argument& given) {
  if (given.kind != Argument::Kind::list) return {.constant = fit_to(declared, given.constant)};
  c10::impl::GenericList list(c10::AnyType::get());
  for (const Argument& item : given.items) list.push_back(item.constant);
  return {.constant = fit_to(declared, list)};
}

std::vector<ValueId> flattened(const std::vector<Argument>& arguments) {
  std::vector<ValueId> values;
  for (const Argument& argument : arguments) {
    if (argument.kind != Argument::Kind::list) values.push_back(argument.value);
    for (const Argument& item : argument.items) values.push_back(item.value);
  }
  return values;
}

/// The names of the values that the arguments define, with an empty one for each constant.
void collect_names(const Tree& json, std::vector<std::string>& names) {
  for (const Tree& argument : json) {
    const auto [kind, content] = only_member(argument);
    const auto add = [&](const Tree& each) {
      names.push_back(each.is_object() ? each.value("name", each.value("as_name", "")) : "");
    };
    content.is_array() ? void(std::ranges::for_each(content, add)) : add(content);
  }
}

}  // namespace

std::pair<std::string, const Tree&> only_member(const Tree& choice) {
  if (!choice.is_object() || choice.size() != 1) bad_input("its graph is damaged: a union does not have one member");
  return {choice.begin().key(), choice.front()};
}

Value read_tensor_description(const Tree& description) {
  Value value{.is_tensor = true, .type = read_number_type(description.at("dtype"))};
  for (const Tree& size : description.at("sizes")) value.axes.push_back(read_size(size));
  for (const Tree& stride : description.at("strides")) value.strides.push_back(read_size(stride).size);
  if (description.at("layout") != 7) bad_input("it has a sparse tensor, which is not supported");
  if (value.axes.size() > kMostAxes || value.strides.size() != value.axes.size() ||
      std::ranges::any_of(value.axes, [](const Value::Axis& axis) { return axis.size < 0; }))
    bad_input("its graph is damaged: a tensor has an impossible shape");
  return value;
}

ValueId GraphReader::define(const std::string& name) {
  const Tree& tensors = json_.at("tensor_values");
  return names_[name] = graph_.add(tensors.contains(name) ? read_tensor_description(tensors.at(name)) : Value());
}

ValueId GraphReader::find(const std::string& name) const {
  const auto found = names_.find(name);
  if (found == names_.end() || found->second == kNoValue)
    bad_input("its graph is damaged: the value '{}' is not defined", name);
  return found->second;
}

Argument GraphReader::read_argument(const Tree& json, bool defines, int depth) {
  if (depth > kDeepest) bad_input("its graph is damaged: an argument is nested too deeply");
  const auto [kind, content] = only_member(json);
  const auto named = [&](const Tree& name) { return Argument::of(defines ? define(name) : find(name)); };
  const auto read_one = [&](const std::string& of_kind, const Tree& one) -> Argument {
    if (of_kind == "as_tensor") return named(one.at("name"));
    if (of_kind == "as_name") return named(one);
    if (of_kind.starts_with("as_sym_") || of_kind == "as_optional_tensor")
      return read_argument(one, defines, depth + 1);
    if (of_kind == "as_device") return {.kind = Argument::Kind::device};
    // What had the type of the batch in the export has the type of the weights in the run.
    if (of_kind == "as_scalar_type" && read_number_type(one) == graph_[graph_.batch].type)
      return {.kind = Argument::Kind::number_type};
    return {.constant = read_constant(of_kind, one)};
  };
  if (!content.is_array() || !kind.ends_with('s')) return read_one(kind, content);
  Argument list{.kind = Argument::Kind::list};
  for (const Tree& item : content) list.items.push_back(read_one(kind.substr(0, kind.size() - 1), item));
  return list;
}

void GraphReader::read_nodes(const Node& context) {
  for (const Tree& json : json_.at("nodes")) {
    if (graph_.nodes.size() >= kMostNodes)
      bad_input("its graph has more than {} operators, which is the limit", format_count(kMostNodes));
    Node node = context;
    const Tree& metadata = json.at("metadata");
    node.source = source_in(metadata.value("stack_trace", ""));
    node.layer = layer_in(metadata.value("nn_module_stack", ""));
    const Tree& target = json.at("target");
    if (target == "torch.ops.higher_order.wrap_with_set_grad_enabled") {
      node.has_gradient = json.at("inputs").at(0).at("arg").at("as_bool");
      read_region(json, node, 1);
    } else if (target == "torch.ops.higher_order.wrap_with_autocast") {
      node.allows_autocast = json.at("inputs").at(2).at("arg").at("as_bool");
      read_region(json, node, 4);
    } else {
      read_call(json, std::move(node));
    }
  }
}

void GraphReader::read_call(const Tree& json, Node node) {
  resolve_target(json.at("target"), node);
  std::map<std::string, Argument> by_name;
  for (const Tree& input : json.at("inputs")) {
    Argument argument = with_context(node.describe(), [&] { return read_argument(input.at("arg")); });
    node.op ? void(by_name[input.at("name")] = std::move(argument)) : node.arguments.push_back(std::move(argument));
  }
  for (size_t i = 0; node.op && i < node.op->schema().arguments().size(); ++i) {
    const c10::Argument& declared = node.op->schema().arguments()[i];
    const auto given = by_name.extract(declared.name());
    const std::optional<c10::IValue>& usual = declared.default_value();
    if (given.empty() && !usual) bad_input("{} lacks its argument '{}'", node.describe(), declared.name());
    Argument argument = given.empty() ? Argument{.constant = *usual} : std::move(given.mapped());
    const bool is_constant_list =
        argument.kind == Argument::Kind::list && std::ranges::all_of(argument.items, &Argument::is_constant);
    node.arguments.push_back(argument.is_constant() || is_constant_list ? constant_for(declared, argument)
                                                                        : std::move(argument));
  }
  if (!by_name.empty())
    bad_input("{} has the argument '{}', which LibTorch {} does not know", node.describe(), by_name.begin()->first,
              TORCH_VERSION);
  for (const Tree& output : json.at("outputs")) node.results.push_back(read_argument(output, /*defines=*/true));
  graph_.nodes.push_back(std::move(node));
}

// The nodes of a region under torch.no_grad() or torch.autocast() join the graph's own, each with the region's mode.
void GraphReader::read_region(const Tree& json, const Node& context, size_t graph_index) {
  const Tree& inputs = json.at("inputs");
  GraphReader region(inputs.at(graph_index).at("arg").at("as_graph").at("graph"), graph_);
  region.depth_ = depth_ + 1;
  if (region.depth_ > kDeepest)
    bad_input("its graph has regions within more than {} others, which is the limit", kDeepest);
  const auto connect = [](GraphReader& reader, const Tree& named, const std::vector<Argument>& arguments) {
    std::vector<std::string> names;
    collect_names(named, names);
    const std::vector<ValueId> values = flattened(arguments);
    for (size_t i = 0; i < std::min(names.size(), values.size()); ++i) reader.alias(names[i], values[i]);
  };
  std::vector<Argument> operands;
  for (size_t i = graph_index + 1; i < inputs.size(); ++i) operands.push_back(read_argument(inputs.at(i).at("arg")));
  connect(region, region.json_.at("inputs"), operands);
  region.read_nodes(context);
  std::vector<Argument> results;
  for (const Tree& output : region.json_.at("outputs")) results.push_back(region.read_argument(output));
  connect(*this, json.at("outputs"), results);
}

}  // namespace lockstep::graph
