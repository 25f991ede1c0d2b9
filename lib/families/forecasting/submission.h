#pragma once

// The files that the forecasting challenges of Argoverse 1 and 2 accept; docs/results.md describes them.

#include "lib/families/forecasting/picture.h"
#include "lib/family/predictor.h"

namespace lockstep::forecasting {

class Submission {
 public:
  /// Returns nothing for another extension. Throws an InputError if the challenge has another horizon.
  static std::optional<Submission> for_extension(const std::string& extension, const Horizon& horizon,
                                                 int64_t future_steps);

  /// Throws an InputError if the challenge could not identify the scene. `agent` is empty if it is not known.
  void check_scene(const std::string& name, const std::string& agent) const;
  /// The TableRecord of one scene.
  static std::string record_of(std::span<const Mode> modes, const Scene& scene, const std::string& agent);
  void write(const Path& path, std::span<const TableRecord> records) const;

 private:
  Submission(bool is_second, int64_t steps) : is_second_(is_second), steps_(steps) {}

  bool is_second_;
  int64_t steps_;
};

}  // namespace lockstep::forecasting
