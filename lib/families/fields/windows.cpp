#include "lib/families/fields/windows.h"

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/pulse.h"
#include "lib/core/random.h"

namespace lockstep::fields {
namespace {

/// Records that follow each other in time, and the number of windows before theirs.
struct Stretch {
  int64_t windows_before;
  int64_t first_target;
  int64_t end;
};

/// The last entry has only the number of all windows.
std::vector<Stretch> find_stretches(const Reader& records, int64_t history) {
  // A record's step less its index is the same throughout a stretch, and never comes back after it.
  const auto mark_of = [&](int64_t index) {
    const auto record = records.open(index);
    return std::pair(record->read("group").integer(), record->read("step").integer() - index);
  };
  std::vector<Stretch> stretches;
  int64_t windows = 0;
  int64_t longest = 0;
  for (int64_t first = 0, end = 0; first < records.size(); first = end) {
    pulse::beat();
    const auto mark = history > 0 ? mark_of(first) : std::pair<int64_t, int64_t>();
    end = history > 0 ? first + 1 : records.size();
    for (int64_t leap = 1; leap > 0;) {
      const bool reaches = end + leap <= records.size() && mark_of(end + leap - 1) == mark;
      end += reaches ? leap : 0;
      leap = reaches ? 2 * leap : leap / 2;
    }
    longest = std::max(longest, end - first);
    if (end - first > history)
      stretches.push_back({std::exchange(windows, windows + end - first - history), first + history, end});
  }
  if (windows == 0)
    bad_input("data.history is {}, but {} has at most {} time steps without a gap; lower data.history", history,
              records.name(), longest);
  stretches.push_back({windows, 0, 0});
  return stretches;
}

class Windows : public Reader {
 public:
  Windows(std::unique_ptr<Reader> records, int64_t history)
      : records_(std::move(records)),
        stretches_(find_stretches(*records_, history)),
        order_(stretches_.back().windows_before, make_key(history)) {}

  int64_t size() const override { return stretches_.back().windows_before; }
  const Description& description() const override { return records_->description(); }
  std::string content_hash() const override { return records_->content_hash(); }
  std::string name() const override { return records_->name(); }

  std::unique_ptr<StoredSample> open(int64_t index) const override {
    const int64_t window = order_(index);
    const Stretch& stretch = std::ranges::upper_bound(stretches_, window, {}, &Stretch::windows_before)[-1];
    const int64_t target = stretch.first_target + window - stretch.windows_before;
    return std::make_unique<Window>(*records_, target, stretch.end - target);
  }

 private:
  std::unique_ptr<Reader> records_;
  std::vector<Stretch> stretches_;
  Permutation order_;
};

}  // namespace

std::unique_ptr<Reader> read_windows(std::unique_ptr<Reader> records, int64_t history) {
  return std::make_unique<Windows>(std::move(records), history);
}

}  // namespace lockstep::fields
