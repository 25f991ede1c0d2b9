#include "lib/data/notice_log.h"

#include "lib/core/json.h"
#include "lib/core/notices.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

void log_notice(const Notice& notice, Log& log) {
  const std::string others = notice.others > 0 ? fmt::format(" ({} more like it)", format_count(notice.others)) : "";
  const std::string line = fmt::format("{}: {}{}", notice.where, notice.text, others);
  notice.level == Notice::Level::warning ? log.warn("{}", line) : log.info("{}", line);
}

}  // namespace

void log_notices(Log& log) {
  for (const Notice& notice : take_notices()) log_notice(notice, log);
}

void log_notices_of_all_ranks(Communicator& comm, Log& log) {
  Json mine = Json::array();
  for (const auto& [level, topic, where, text, others] : take_notices())
    mine.push_back({{"level", level}, {"topic", topic}, {"where", where}, {"text", text}, {"others", others}});
  std::map<std::string, Notice> by_topic;
  for (const std::string& of_rank : gather_bytes(comm, to_text(mine), {"gathering notices"})) {
    for (const Json& json : parse_json_or_null(of_rank)) {
      const Notice notice{json["level"], json["topic"], json["where"], json["text"], json["others"]};
      const auto [known, is_new] = by_topic.emplace(notice.topic, notice);
      if (is_new) continue;
      // Ranks with the same example have read the same files.
      const int64_t others = notice.where == known->second.where ? std::max(known->second.others, notice.others)
                                                                 : known->second.others + notice.others + 1;
      if (notice.where < known->second.where) known->second = notice;
      known->second.others = others;
    }
  }
  for (const auto& [topic, notice] : by_topic) log_notice(notice, log);
}

}  // namespace lockstep
