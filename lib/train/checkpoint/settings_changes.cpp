#include "lib/train/checkpoint/settings_changes.h"

#include <algorithm>
#include <array>

#include "lib/train/run_settings.h"

namespace lockstep {

std::vector<SettingChange> find_changed_settings(const RunSettings& now, const RunSettings& earlier) {
  // These leave the mathematics alone but change the rounding, which matters only to a reproducible run.
  constexpr std::array kChangeTheBits{"train.threads", "train.tuned_kernels", "train.tf32"};
  const bool must_keep_bits = now.train.reproducible && earlier.train.reproducible;
  std::vector<SettingChange> changes;
  for (size_t i = 0; i < now.schema().settings().size(); ++i) {
    const Setting& setting = now.schema().settings()[i];
    const Json before = earlier.schema().settings()[i].value();
    const bool breaks_promise = must_keep_bits && std::ranges::count(kChangeTheBits, setting.key()) != 0;
    if ((setting.is_fixed_for_run() || breaks_promise) && setting.value() != before) {
      changes.push_back({fmt::format("{} is {}, but was {}{}", setting.key(), to_text(setting.value()), to_text(before),
                                     breaks_promise ? ", which train.reproducible must keep" : ""),
                         breaks_promise || setting.can_be_allowed_to_change()});
    }
    // The family is the first setting. If it differs, the two lists of settings do not correspond.
    if (now.family_name != earlier.family_name) break;
  }
  return changes;
}

}  // namespace lockstep
