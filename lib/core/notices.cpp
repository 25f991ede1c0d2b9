#include "lib/core/notices.h"

#include <map>
#include <mutex>
#include <unordered_set>

#include "lib/core/hash.h"

namespace lockstep {
namespace {

struct Topic {
  Notice first;
  std::unordered_set<uint64_t> places;
};

std::mutex mutex;
std::map<std::string, Topic> topics;

void record(const Notice& notice) {
  const std::scoped_lock lock(mutex);
  Topic& topic = topics[notice.topic];
  if (topic.places.empty() || notice.where < topic.first.where) topic.first = notice;
  topic.places.insert(hash_text(notice.where));
}

}  // namespace

void note(const std::string& topic, const std::string& where, const std::string& text) {
  record({Notice::Level::info, topic, where, text});
}

void note_warning(const std::string& topic, const std::string& where, const std::string& text) {
  record({Notice::Level::warning, topic, where, text});
}

std::vector<Notice> take_notices() {
  const std::scoped_lock lock(mutex);
  std::vector<Notice> notices;
  notices.reserve(topics.size());
  for (const auto& [name, topic] : topics) notices.emplace_back(topic.first).others = std::ssize(topic.places) - 1;
  topics.clear();
  return notices;
}

}  // namespace lockstep
