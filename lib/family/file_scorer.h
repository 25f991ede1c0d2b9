#pragma once

// A family's part of `trainer score`, which compares files of predictions with files of labels, without a model.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/core/json.h"
#include "lib/report/log.h"

namespace lockstep {

/// A file, and its path relative to the folder that the user named.
struct NamedFile {
  Path path;
  std::string name;
};

/// Lists the wanted files at any depth of a folder. If `path` is a file, it returns that one.
std::vector<NamedFile> find_files(const Path& path, const std::function<bool(const Path&)>& is_wanted);

struct ScoreRequest {
  Path predictions;
  Path labels;
  std::vector<NamedFile> predicted_files;      ///< Those that FileScorer::is_prediction() has accepted.
  std::map<std::string, std::string> options;  ///< The scorer's flags that were given.
  Log& log;
  int threads = 1;
  /// pair_names() counts here the predictions and the labels that it leaves out.
  mutable std::array<int64_t, 2> unpaired{};

  std::optional<std::string> option(const std::string& name) const {
    return options.contains(name) ? std::optional(options.at(name)) : std::nullopt;
  }
};

struct FileScorer {
  /// Whether a file may be one of the family's predictions. `is_alone` says that the user named it, and not its folder.
  std::function<bool(const Path& file, bool is_alone)> is_prediction;
  /// If two families accept equally many files, the higher value decides.
  int precedence = 0;
  std::map<std::string, std::string> flags;  ///< Flag names and their help texts. Each flag takes a value.
  /// Returns "samples", the metrics of `trainer eval` that files allow, their details, and "cases".
  std::function<Json(const ScoreRequest&)> score;
};

/// Indices of a prediction and of its label.
struct NamePair {
  size_t prediction = 0;
  size_t label = 0;
};

/// Pairs names one to one, in the order of the labels; docs/results.md has the rules. It warns of names that have no
/// partner, and throws an InputError if none has one.
std::vector<NamePair> pair_names(const std::vector<std::string>& predictions, const std::vector<std::string>& labels,
                                 const ScoreRequest& request);

struct FilePair {
  Path prediction;
  Path label;
  std::string name;  ///< The prediction's name without its extension.
};

/// Pairs the request's predicted files with `labels` by pair_names(). Two single files are a pair whatever their names.
std::vector<FilePair> pair_with_labels(const ScoreRequest& request, const std::vector<NamedFile>& labels);

/// Calls `score` for the index of each pair, on the request's threads and with a progress bar.
void for_each_pair(const ScoreRequest& request, size_t pairs, const std::function<void(size_t)>& score);

/// Gives each entry of the details' "worst" the name of its pair.
void name_worst(Json& details, const std::vector<FilePair>& pairs);

}  // namespace lockstep
