#include "lib/core/config.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep {
namespace {

constexpr int kMaxDepth = 8;
constexpr size_t kMaxKeys = 4096;  // YAML aliases can make a small file expand without limit.

/// A map in a list stays text, which the setting's user parses with a schema of its own.
std::string to_item(const YAML::Node& node, const std::string& key, const std::string& origin) {
  if (node.IsScalar()) return node.Scalar();
  const auto is_plain = [](const auto& entry) { return entry.first.IsScalar() && entry.second.IsScalar(); };
  if (!node.IsMap()) bad_input("{}: the list '{}' may hold only plain values", origin, key);
  if (!std::all_of(node.begin(), node.end(), is_plain))
    bad_input("{}: a map in the list '{}' needs one plain value for each key, after a colon and a space", origin, key);
  YAML::Emitter text;
  text << YAML::Flow << YAML::BeginMap;
  for (const auto& entry : node) text << entry.first.Scalar() << entry.second.Scalar();
  text << YAML::EndMap;
  return text.c_str();
}

/// Shell patterns such as *.bias or layer[12].* are not YAML without quotes, which the shell would remove.
bool is_list_of_patterns(std::string_view text) {
  const bool has_range =
      text.find('[', 1) != std::string::npos && text.find_first_not_of("[]0123456789.,- ") != std::string::npos;
  return (has_range || text.find('*') != std::string::npos) && text.find_first_of("{'\"") == std::string::npos;
}

/// A regular expression such as [0-9]+ is no list, but an unfinished list such as [1, 2 is meant to be one.
bool is_meant_as_list(std::string_view text) {
  return text.starts_with('[') &&
         (text.ends_with(']') || text.find(']') == std::string::npos || text.find(',') != std::string::npos);
}

ConfigValue to_value(const YAML::Node& node, const std::string& key, const std::string& origin) {
  ConfigValue value{.is_list = node.IsSequence(), .origin = origin};
  if (node.IsScalar()) value.items.push_back(node.Scalar());
  if (!value.is_list) return value;
  for (const YAML::Node& item : node) value.items.push_back(to_item(item, key, origin));
  return value;
}

void flatten(const YAML::Node& section, const std::string& prefix, int depth, const std::string& file, Config& out) {
  for (const auto& entry : section) {
    const std::string origin = fmt::format("{}:{}", file, entry.first.Mark().line + 1);
    const std::string key = prefix + entry.first.Scalar();
    if (depth > kMaxDepth) bad_input("{}: '{}' is nested more than {} levels deep", origin, key, kMaxDepth);
    if (out.size() >= kMaxKeys)
      bad_input("{}: the file has more than {} settings, which is the limit", origin, kMaxKeys);
    if (entry.second.IsMap() && entry.second.size() > 0) {
      flatten(entry.second, key + ".", depth + 1, file, out);
    } else if (const auto [earlier, added] = out.emplace(key, to_value(entry.second, key, origin)); !added) {
      bad_input("{}: '{}' is set twice; the first is at {}", origin, key, earlier->second.origin);
    }
  }
}

/// Detects an endless loop of yaml-cpp: at a stray comma, it keeps finding empty documents at the same position.
class ProgressCheck : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(position_, mark.pos) == mark.pos) throw YAML::ParserException(mark, "a stray comma or bracket");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnScalar(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {}
  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                       YAML::EmitterStyle::value /*style*/) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {}
  void OnMapEnd() override {}

 private:
  int position_ = -1;
};

std::vector<YAML::Node> load_documents(const std::string& yaml) {
  std::istringstream text(yaml);
  YAML::Parser parser(text);
  for (ProgressCheck check; parser.HandleNextDocument(check);) {
  }
  return YAML::LoadAll(yaml);
}

}  // namespace

Config parse_config(const std::string& yaml, const std::string& origin) {
  Config config;
  try {
    for (const YAML::Node& document : load_documents(yaml)) {
      if (document.IsNull()) continue;
      if (!document.IsMap()) bad_input("{}: expected YAML lines of the form 'key: value'", origin);
      flatten(document, "", 1, origin, config);
    }
  } catch (const YAML::Exception& error) {
    const bool has_tabs = yaml.find('\t') != std::string::npos;
    const bool has_alias =
        error.msg.find("anchor") != std::string::npos || error.msg.find("alias") != std::string::npos;
    bad_input("{}:{}: not valid YAML: {}{}{}", origin, error.mark.line + 1, error.msg,
              has_tabs ? " (the file has tabs; YAML is indented with spaces)" : "",
              has_alias ? " (a pattern that begins with * needs quotes)" : "");
  }
  return config;
}

Config parse_overrides(const std::vector<std::string>& assignments) {
  const std::string origin = "command line";
  Config config;
  for (const std::string& assignment : assignments) {
    const size_t equals = assignment.find('=');
    if (equals == std::string::npos || equals == 0) {
      bad_input("unexpected argument '{}': a setting is written KEY=VALUE, as in train.epochs=2", assignment);
    }
    const std::string key = assignment.substr(0, equals);
    const std::string text(trim(std::string_view(assignment).substr(equals + 1)));
    ConfigValue value{.origin = origin};
    if (text.starts_with('[') && text.ends_with(']') && is_list_of_patterns(text)) {
      value.is_list = true;
      std::istringstream items(text.substr(1, text.size() - 2));
      for (std::string item; std::getline(items, item, ',');) value.items.emplace_back(trim(item));
    } else if (is_meant_as_list(text)) {
      try {
        value = to_value(YAML::Load(text), key, origin);
      } catch (const YAML::Exception&) {
        bad_input("{}: {} is '{}', but a list is written [1, 2, 3]{}", origin, key, text,
                  text.find('*') != std::string::npos ? ", and a pattern that begins with * needs quotes" : "");
      }
    } else if (!text.empty() && text != "null") {
      value.items.push_back(text);
    }
    config[key] = value;
  }
  return config;
}

Config overlay(Config base, const Config& changes) {
  for (const auto& [key, value] : changes) base[key] = value;
  return base;
}

}  // namespace lockstep
