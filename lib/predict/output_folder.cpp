#include "lib/predict/output_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <unordered_map>

#include "lib/core/hash.h"

namespace lockstep::predict {
namespace {

constexpr const char* kTableKey = "table";

void refuse_clashes(std::span<const Item> items, const Destination& destination) {
  std::unordered_map<std::string_view, const Item*> sources;
  std::vector<Path> existing;
  for (const Item& item : items) {
    for (const Path& output : item.outputs) {
      if (const auto [earlier, is_first] = sources.emplace(output.native(), &item); !is_first) {
        const bool are_neighbours = Path(item.name).parent_path() == Path(earlier->second->name).parent_path();
        bad_input("{} and {} would both give {}; {}", earlier->second->name, item.name, output.string(),
                  are_neighbours ? "rename one of them"
                                 : "name the folder that holds both, or predict them into different folders");
      }
      if (exists(output)) existing.push_back(output);
    }
  }
  if (destination.is_table && exists(destination.output)) existing.push_back(destination.output);
  if (existing.empty()) return;
  std::set<Path> inputs;
  std::error_code may_be_missing;
  for (const Item& item : items) {
    for (const Path& input : item.files) inputs.insert(canonical(input, may_be_missing));
  }
  for (const Path& output : existing) {
    if (inputs.contains(canonical(output)))
      bad_input("{} is an input, and would be replaced; choose another -o", output.string());
  }
}

/// The journal lies beside the folder of results, so that programs that read all its files find only results. That is
/// not done for a mount point, because what is above one may not last, nor for the working directory.
bool can_keep_journal_beside(const Path& folder) {
  struct stat own{};
  struct stat above{};
  if (::stat(folder.c_str(), &own) != 0) return true;
  return ::stat(folder.parent_path().c_str(), &above) == 0 && above.st_dev == own.st_dev &&
         ::access(folder.parent_path().c_str(), W_OK) == 0 && !equivalent(folder, Path("."));
}

}  // namespace

Destination::Destination(Path output, bool is_table, std::span<const Input> inputs)
    : output(std::move(output)), is_table(is_table) {
  const Path place = (weakly_canonical(absolute(this->output)) / "").parent_path();
  const bool is_beside = is_table || can_keep_journal_beside(place);
  uint64_t hash = 0;
  for (const Input& input : inputs)
    hash = hash_text(input.split ? input.split->content_hash() : weakly_canonical(absolute(input.path)).string(), hash);
  const std::string hidden =
      is_beside ? fmt::format("../.{}.lockstep-predict", place.filename().string()) : ".lockstep-predict";
  work = (place / hidden / to_hex(hash)).lexically_normal();
}

void Destination::drop_own_results(std::vector<Item>& items) const {
  if (is_table || !exists(work)) return;
  const auto plain = [](const Path& path) { return absolute(path).lexically_normal(); };
  std::map<Path, std::string> makers;
  for (const Item& item : items) {
    for (const Path& made : item.outputs) {
      if (item.files.empty() || plain(made) != plain(item.files[0])) makers.emplace(plain(made), item.key);
    }
  }
  const Journal journal(work);
  std::erase_if(items, [&](const Item& item) {
    const auto maker = item.files.empty() ? makers.end() : makers.find(plain(item.files[0]));
    return maker != makers.end() && journal.find(maker->second) != nullptr;
  });
}

// The copy in the work folder tells this command's list from that of another command, or from a file of the user's.
Path Destination::replace_list_of_skipped(const std::string& text) const {
  const Path copy = work / "skipped";
  const Path usual = is_table ? Path(output).replace_extension(".skipped.txt") : output / "skipped.txt";
  const Path spare = Path(usual).replace_extension(work.filename().string() + ".txt");
  for (const Path& list : {usual, spare}) {
    if (exists(copy) && exists(list) && read_file(list) == read_file(copy)) remove(list);
  }
  remove(copy);
  Path list = exists(usual) ? spare : usual;
  if (text.empty()) return list;
  write_atomically(copy, text);
  write_atomically(list, text);
  return list;
}

std::string stamp_files(std::span<const Path> files) {
  Key stamp = 0;
  for (const Path& file : files) {
    struct stat status{};
    ::stat(file.c_str(), &status);
    stamp = make_key(stamp, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  }
  return to_hex(stamp);
}

OutputFolder::OutputFolder(Destination destination, std::span<const Item> items, const std::string& identity,
                           bool force)
    : destination_(std::move(destination)), items_(items), is_done_(items.size()) {
  const Path& work = destination_.work;
  const std::span table(&destination_.output, destination_.is_table ? 1 : 0);
  const auto lock = [&] {
    make_folders(work);
    try {
      lock_.emplace(work / "lock").sign();
    } catch (const FolderLock::InUse&) {
      bad_input("another job is predicting these inputs into {}; wait for it, or choose another -o",
                destination_.output.string());
    }
  };
  refuse_clashes(items, destination_);
  if (exists(work)) lock();
  std::optional<Journal> earlier;
  if (exists(work / "identity") && read_file(work / "identity") == identity) earlier.emplace(work);
  const auto find = [&](std::string_view key) { return earlier ? earlier->find(key) : nullptr; };

  const JournalEntry* const of_table = find(kTableKey);
  check_existing(table, of_table, force);
  has_whole_table_ =
      of_table != nullptr && of_table->output_stamp == stamp_files(table) &&
      of_table->input_stamp == stamp_of_all_inputs([](const Item& item) { return stamp_files(item.files); });
  std::vector<Path> outputs(table.begin(), table.end());
  for (size_t i = 0; i < items.size(); ++i) {
    const JournalEntry* const entry = find(items[i].key);
    check_existing(items[i].outputs, entry, force);
    is_done_[i] = has_whole_table_ || (entry != nullptr && entry->input_stamp == stamp_files(items[i].files) &&
                                       entry->output_stamp == stamp_files(items[i].outputs));
    outputs.insert(outputs.end(), items[i].outputs.begin(), items[i].outputs.end());
  }

  if (!lock_) lock();
  remove_temporaries_of(outputs);
  remove_temporaries(work);
  if (earlier) {
    attempt_ = earlier->next_attempt();
  } else {
    Journal(work).clear();
    write_atomically(work / "identity", identity);
  }
}

void OutputFolder::check_existing(std::span<const Path> outputs, const JournalEntry* entry, bool force) const {
  if (force || (entry != nullptr && !entry->is_done())) return;
  const auto is_there = [](const Path& output) { return exists(output); };
  const auto found = std::ranges::find_if(outputs, is_there);
  if (found == outputs.end()) return;
  if (entry == nullptr) {
    bad_input(
        "{} exists, and is not from this checkpoint with these inputs and settings; choose another -o, or pass --force "
        "to replace it",
        found->string());
  }
  if (entry->output_stamp != stamp_files(outputs)) {
    bad_input(
        "{} exists, and it or a file beside it has changed since it was predicted; choose another -o, or pass --force "
        "to replace it",
        found->string());
  }
}

std::string OutputFolder::stamp_of_all_inputs(const std::function<std::string(const Item&)>& stamp) const {
  uint64_t hash = 0;
  for (const Item& item : items_) hash = hash_text(stamp(item), hash_text(item.name, hash));
  return to_hex(hash);
}

void OutputFolder::write_table(const Predictor& predictor, const std::set<std::string>& skipped) const {
  const Journal journal(destination_.work);
  std::vector<TableRecord> records;
  for (const Item& item : items_) {
    if (skipped.contains(item.key)) continue;
    const JournalEntry* const entry = journal.find(item.key);
    if (entry == nullptr) {
      bad_input("rank 0 cannot find the prediction for {} in {}; -o must be on a file system that all ranks share",
                item.name, destination_.work.string());
    }
    records.push_back({item.name, entry->record});
  }
  JournalWriter writer(destination_.work, journal.next_attempt(), 0);
  writer.add({kTableKey});
  writer.flush(/*sync=*/true);
  predictor.write_table(destination_.output, records);
  const std::string inputs =
      skipped.empty()
          ? stamp_of_all_inputs([&](const Item& item) { return std::string(journal.find(item.key)->input_stamp); })
          : "incomplete";
  writer.add({kTableKey, inputs, stamp_files({&destination_.output, 1})});
  writer.flush(/*sync=*/true);
}

void OutputFolder::finish(const Predictor& predictor, const std::set<std::string>& skipped) {
  lock_.value().check_held();
  // What --force was to replace must not pass for this checkpoint's result.
  for (const Item& item : items_) {
    for (const Path& output : item.outputs) {
      if (skipped.contains(item.key)) remove(output);
    }
  }
  if (!destination_.is_table) return Journal(destination_.work).compact();
  if (!has_whole_table_) write_table(predictor, skipped);
  // The records stay if inputs were skipped, so that only those need to be predicted once they are repaired.
  if (skipped.empty()) Journal(destination_.work).compact(kTableKey);
}

}  // namespace lockstep::predict
