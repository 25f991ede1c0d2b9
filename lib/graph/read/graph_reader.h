#pragma once

// Reads the nodes of a graph from the JSON of torch.export's schema 8. JSON of another shape makes any function throw a
// nlohmann::json::exception or an InputError.

#include <nlohmann/json.hpp>

#include "lib/graph/graph.h"

namespace lockstep::graph {

/// Unlike lockstep::Json, it finds a key among thousands without reading them all.
using Tree = nlohmann::json;

/// Reads a TensorMeta.
Value read_tensor_description(const Tree& description);

/// The name and the content of a union, which the schema writes as an object with one member.
std::pair<std::string, const Tree&> only_member(const Tree& choice);

class GraphReader {
 public:
  /// `json` is a Graph of the schema. The values and nodes are added to `graph`.
  GraphReader(const Tree& json, Graph& graph) : json_(json), graph_(graph) {}

  /// Adds the value of that name, which is an input.
  ValueId define(const std::string& name);
  /// Makes the name stand for an earlier value.
  void alias(const std::string& name, ValueId value) { names_[name] = value; }
  ValueId find(const std::string& name) const;

  /// Call it after all inputs are defined, the batch among them. Throws an InputError that names an operator that is
  /// unknown or touches files.
  void read_nodes(const Node& context = {});
  /// With `defines`, the names in the argument are new values.
  Argument read_argument(const Tree& json, bool defines = false, int depth = 0);

 private:
  void read_call(const Tree& json, Node node);
  void read_region(const Tree& json, const Node& context, size_t graph_index);

  const Tree& json_;
  Graph& graph_;
  std::map<std::string, ValueId> names_;
  int depth_ = 0;
};

}  // namespace lockstep::graph
