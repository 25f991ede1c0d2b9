#include "lib/predict/journal.h"

#include <fmt/format.h>

#include "lib/core/hash.h"
#include "lib/core/text.h"
#include "lib/data/naming.h"
#include "lib/predict/fields.h"

namespace lockstep::predict {
namespace {

constexpr std::string_view kExtension = ".journal";
constexpr size_t kDigits = 8;

}  // namespace

// The names sort by attempt.
JournalWriter::JournalWriter(const Path& folder, int64_t attempt, int rank)
    : path_(folder / fmt::format("{:0{}}-{}{}", attempt, kDigits, rank, kExtension)) {}

void JournalWriter::add(const JournalEntry& entry) {
  const std::string body = join_fields({entry.key, entry.input_stamp, entry.output_stamp, entry.record});
  append_field(unwritten_, to_hex(hash_text(body)));
  append_field(unwritten_, body);
}

void JournalWriter::flush(bool sync) {
  if (!file_) {
    make_folders(path_.parent_path());
    file_.emplace(path_, File::Mode::append);
  }
  file_->write(bytes_of(unwritten_));
  unwritten_.clear();
  if (sync) file_->sync();
}

Journal::Journal(const Path& folder) : folder_(folder) {
  for (const auto& file : list_folder(folder)) {
    const auto attempt = parse_integer(file.path().filename().string().substr(0, kDigits));
    if (file.path().extension() != kExtension || !attempt) continue;
    next_attempt_ = *attempt + 1;
    paths_.push_back(file.path());
    if (File(file.path(), File::Mode::read).size() == 0) continue;
    const std::vector<std::string_view> parts = fields_in(files_.emplace_back(file.path()).text());
    for (size_t i = 0; i + 1 < parts.size() && parts[i] == to_hex(hash_text(parts[i + 1])); i += 2) {
      const std::vector<std::string_view> fields = fields_in(parts[i + 1]);
      if (fields.size() == 4) entries_[fields[0]] = {fields[0], fields[1], fields[2], fields[3]};
    }
  }
}

const JournalEntry* Journal::find(std::string_view key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : &found->second;
}

void Journal::compact(std::optional<std::string_view> only_key) const {
  JournalWriter merged(folder_, next_attempt_, 0);
  for (const auto& [key, entry] : entries_) {
    if (key == only_key.value_or(key)) merged.add(entry);
  }
  merged.flush(/*sync=*/true);
  for (const Path& path : paths_) remove(path);
}

void Journal::clear() {
  entries_.clear();
  files_.clear();
  for (const Path& path : std::exchange(paths_, {})) remove(path);
}

}  // namespace lockstep::predict
