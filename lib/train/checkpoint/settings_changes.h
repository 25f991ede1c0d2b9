#pragma once

#include <string>
#include <vector>

namespace lockstep {

class RunSettings;

struct SettingChange {
  std::string text;  ///< "KEY is NEW, but was OLD".
  /// True if the earlier checkpoint still fits, so that --allow-change can resume from it.
  bool can_be_allowed = false;
};

/// The settings whose new values make `now` a different run from `earlier`. Settings that may change freely on resume
/// are left out. If the family differs, that is the only change returned.
std::vector<SettingChange> find_changed_settings(const RunSettings& now, const RunSettings& earlier);

}  // namespace lockstep
