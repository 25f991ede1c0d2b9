#include "lib/family/file_scorer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <unordered_map>

#include "lib/core/error.h"
#include "lib/core/parallel.h"
#include "lib/core/text.h"
#include "lib/core/unicode.h"
#include "lib/data/naming.h"
#include "lib/device/cpu.h"
#include "lib/report/progress.h"

namespace lockstep {
namespace {

using Names = std::vector<std::string>;
constexpr size_t kNone = SIZE_MAX;

std::string without_extension(const std::string& name) {
  Path path = name;
  if (to_lower(path.extension().string()) == ".gz") path.replace_extension();
  // An id such as 1.2.840.17 has no extension.
  const std::string extension = path.extension();
  const bool is_extension = extension.size() > 1 && std::isalpha(static_cast<unsigned char>(extension[1])) != 0;
  return is_extension ? path.replace_extension() : path;
}

/// Removes an ending such as "_mask" that all names have.
Names without_common_ending(Names names) {
  std::string_view ending = names.front();
  ending.remove_prefix(ending.rfind('/') + 1);
  for (const std::string& name : names) {
    while (!name.ends_with(ending)) ending.remove_prefix(1);
  }
  const size_t length = ending.size() - std::min(ending.find_first_of("_-."), ending.size());
  for (std::string& name : names) name.resize(name.size() - length);
  return names;
}

Names each(Names names, const std::function<std::string(const std::string&)>& change) {
  std::ranges::transform(names, names.begin(), change);
  return names;
}

/// Calls `visit` with "a/b/c", "b/c" and "c".
void for_each_tail(std::string_view name, const std::function<void(std::string_view)>& visit) {
  visit(name);
  for (size_t slash = name.find('/'); slash != std::string_view::npos; slash = name.find('/', slash + 1))
    visit(name.substr(slash + 1));
}

class Pairing {
 public:
  Pairing(size_t predictions, size_t labels) : partners_{std::vector(predictions, kNone), std::vector(labels, kNone)} {}

  /// Pairs free names of which one is the other's tail, unless there is a choice.
  void add(const Names& predictions, const Names& labels) {
    add_tails(predictions, labels, 0);
    add_tails(labels, predictions, 1);
  }

  bool is_empty() const { return std::ranges::count(partners_[1], kNone) == std::ssize(partners_[1]); }
  /// The partner of each prediction (side 0) or label (side 1), or kNone.
  const std::vector<size_t>& partners(size_t side) const { return partners_[side]; }

 private:
  void add_tails(const Names& wholes, const Names& tails, size_t side_of_wholes) {
    std::vector<size_t>& of_wholes = partners_[side_of_wholes];
    std::vector<size_t>& of_tails = partners_[1 - side_of_wholes];
    std::unordered_map<std::string_view, size_t> owners;
    std::unordered_map<std::string_view, int> uses;
    for (size_t i = 0; i < wholes.size(); ++i) {
      if (of_wholes[i] != kNone) continue;
      for_each_tail(wholes[i], [&](std::string_view tail) {
        if (const auto [owner, is_first] = owners.emplace(tail, i); !is_first) owner->second = kNone;
      });
    }
    for (const std::string& tail : tails) ++uses[tail];
    for (size_t i = 0; i < tails.size(); ++i) {
      const auto owner = owners.find(tails[i]);
      if (of_tails[i] != kNone || uses[tails[i]] > 1 || owner == owners.end() || owner->second == kNone ||
          of_wholes[owner->second] != kNone)
        continue;
      of_tails[i] = owner->second;
      of_wholes[owner->second] = i;
    }
  }

  std::array<std::vector<size_t>, 2> partners_;
};

void warn_of_lone_names(const Names& names, const std::vector<size_t>& partners, const char* noun, const char* partner,
                        Log& log) {
  constexpr size_t kMostShown = 10;
  Names shown;
  for (size_t i = 0; i < names.size() && shown.size() < kMostShown; ++i) {
    if (partners[i] == kNone) shown.push_back(names[i]);
  }
  const int64_t count = std::ranges::count(partners, kNone);
  if (count == 0) return;
  log.warn("left out {} without exactly one {} of that name: {}{}", format_count(count, noun), partner,
           fmt::join(shown, ", "), count > std::ssize(shown) ? " and more" : "");
}

}  // namespace

std::vector<NamedFile> find_files(const Path& path, const std::function<bool(const Path&)>& is_wanted) {
  if (!is_directory(path)) return {{path, path.filename()}};
  std::vector<NamedFile> files;
  for (const Path& name : list_files(path)) {
    if (is_wanted(path / name)) files.push_back({path / name, name});
  }
  return files;
}

std::vector<NamePair> pair_names(const Names& predictions, const Names& labels, const ScoreRequest& request) {
  if (labels.empty()) bad_input("{} holds no labels of the kind that these predictions need", request.labels.string());
  if (predictions.empty()) bad_input("{} holds no predictions", request.predictions.string());
  const auto plain = [](const std::string& name) { return composed(Path(name).lexically_normal()); };
  const auto last_part = [](const std::string& name) { return name.substr(name.rfind('/') + 1); };
  std::array keys{each(predictions, plain), each(labels, plain)};
  Pairing pairing(predictions.size(), labels.size());
  pairing.add(keys[0], keys[1]);
  for (Names& names : keys) names = each(names, without_extension);
  pairing.add(keys[0], keys[1]);
  // Looser rules apply only if the names follow another scheme altogether.
  for (int round = 0; round < 2 && pairing.is_empty(); ++round) {
    if (round == 1) pairing.add(keys[0] = each(keys[0], last_part), keys[1] = each(keys[1], last_part));
    if (pairing.is_empty()) pairing.add(keys[0], without_common_ending(keys[1]));
    if (pairing.is_empty()) pairing.add(without_common_ending(keys[0]), without_common_ending(keys[1]));
  }
  if (pairing.is_empty()) {
    bad_input(
        "no prediction in {} has exactly one label of its name in {}; the first prediction is for '{}', and the first "
        "label for '{}'",
        request.predictions.string(), request.labels.string(), predictions.front(), labels.front());
  }
  warn_of_lone_names(predictions, pairing.partners(0), "prediction", "label", request.log);
  warn_of_lone_names(labels, pairing.partners(1), "label", "prediction", request.log);
  request.unpaired = {std::ranges::count(pairing.partners(0), kNone), std::ranges::count(pairing.partners(1), kNone)};
  std::vector<NamePair> pairs;
  for (size_t label = 0; label < labels.size(); ++label) {
    if (const size_t prediction = pairing.partners(1)[label]; prediction != kNone) pairs.push_back({prediction, label});
  }
  return pairs;
}

std::vector<FilePair> pair_with_labels(const ScoreRequest& request, const std::vector<NamedFile>& labels) {
  const std::vector<NamedFile>& predictions = request.predicted_files;
  const auto names_of = [](const std::vector<NamedFile>& files) {
    Names names(files.size());
    std::ranges::transform(files, names.begin(), &NamedFile::name);
    return names;
  };
  const bool are_two_files = !is_directory(request.predictions) && !is_directory(request.labels);
  std::vector<FilePair> pairs;
  for (const auto [prediction, label] :
       are_two_files ? std::vector<NamePair>(1) : pair_names(names_of(predictions), names_of(labels), request))
    pairs.push_back(
        {predictions[prediction].path, labels[label].path, without_extension(predictions[prediction].name)});
  return pairs;
}

void for_each_pair(const ScoreRequest& request, size_t pairs, const std::function<void(size_t)>& score) {
  Progress progress(request.log, "scoring", static_cast<int64_t>(pairs));
  std::atomic<int64_t> done = 0;
  for_each_index(static_cast<int64_t>(pairs), request.threads, [&, main = std::this_thread::get_id()](int64_t pair) {
    compute_serially_on_this_thread();
    score(pair);
    ++done;
    if (std::this_thread::get_id() == main) progress.update(done);
  });
}

void name_worst(Json& details, const std::vector<FilePair>& pairs) {
  for (Json& sample : details.at("worst")) sample["name"] = pairs.at(sample.at("index")).name;
}

}  // namespace lockstep
