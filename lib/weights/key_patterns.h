#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// Whether a shell pattern matches a key of a state dict, or one of the modules that hold it. So "layer1" and
/// "layer[12].*" both match "layer1.0.conv1.weight".
bool matches_key(const std::string& pattern, const std::string& key);

/// Throws an InputError, which names `setting` and shows some keys, unless the pattern matches one of `keys`.
void require_match(const std::string& setting, const std::string& pattern, const std::vector<std::string>& keys);

}  // namespace lockstep
