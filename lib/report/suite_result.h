#pragma once

// The result of `trainer bench suite`, and its comparison with a baseline. docs/benchmarking.md describes the file.

#include <map>
#include <optional>

#include "lib/core/json.h"

namespace lockstep {

/// The values of one figure in all repeats. Higher is better.
struct Measured {
  std::vector<double> values;

  double median() const;
  /// The range of the values, as a share of their median.
  double spread() const;
};

struct SuiteFigure {
  std::string name;
  std::string unit;
  Measured of_job;
  std::map<std::string, Measured> by_node;

  /// The median of the nodes' medians.
  double typical_node() const;
  /// Returns a text such as "92.1 GFLOP/s".
  std::string format(double value) const;
};

struct Shortfall {
  std::string figure;
  std::string node;  ///< Empty for the whole job.
  double value = 0;
  double expected = 0;
};

struct SuiteResult {
  Json system;
  std::vector<std::string> settings;  ///< As they were given on the command line.
  std::string date;
  double seconds = 0;
  std::vector<SuiteFigure> figures;
  Json energy = Json::object();    ///< By family.
  std::vector<std::string> wrong;  ///< The results that were not correct.
  std::vector<std::string> notes;

  std::string baseline;  ///< Its file, or empty if there is none.
  double tolerance = 0;
  std::vector<Shortfall> shortfalls;

  static bool is_in(const Json& json);
  /// Throws an InputError that begins with `where`.
  static SuiteResult parse(const Json& json, const std::string& where);
  Json to_json() const;

  /// Returns the figure of that name, which is added if it is new.
  SuiteFigure& figure(const std::string& name, const std::string& unit);
  const SuiteFigure* find(const std::string& name) const;

  /// A node is compared with the node of its name in `other`, or else with the typical one there. The whole job's
  /// figures are compared only between jobs of one size.
  std::vector<Shortfall> compare_with(const SuiteResult& other) const;
  /// Says what compare_with() leaves out, and what else differs.
  std::vector<std::string> differences_from(const SuiteResult& other) const;
  /// The nodes that are slower than this job's typical node by more than `share`.
  std::vector<Shortfall> slow_nodes(double share) const;

  std::string describe(const Shortfall& shortfall, std::string_view whose) const;
  bool has_passed() const { return wrong.empty() && shortfalls.empty(); }
  std::string verdict() const;
};

}  // namespace lockstep
