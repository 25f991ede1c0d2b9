#include "lib/data/pack.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "app/configuration.h"
#include "data_hdf5/format.h"
#include "lib/core/text.h"
#include "lib/data/bad_items.h"
#include "lib/data/preview.h"
#include "lib/train/run_settings.h"

namespace lockstep {
namespace {

constexpr const char* kGenerated = "generated";

std::vector<Flag> own_flags() {
  return {
      {"output-dir", "DATA", "Folder of the packed data set, which gets one subfolder for each split", 'o'},
      {"split", "NAME", "Pack all samples of the source into one split with this name"},
      {"shard-samples", "N", "Number of samples in each shard (default: about 256 MiB of them, at most 4096)"},
      {"skip-bad", "", "Leave out samples whose files are missing or cannot be read, and list them"},
      {"names", "FILE", "Readable names of the classes, for logs, predictions and reports, as in 'n01443537 goldfish'"},
      {"preview", "FILE", "Also write an HTML page that shows some packed samples with their labels"}};
}

/// Finds the importer for KIND. If two families import the same kind, picks the first that accepts all given flags.
const Importer& find_importer(const Arguments& arguments, Families families) {
  const std::string& kind = arguments.words[0];
  const auto knows_flags = [&](const Importer& importer) {
    return std::ranges::all_of(arguments.flags, [&](const auto& flag) {
      return importer.flags.contains(flag.first) || std::ranges::count(own_flags(), flag.first, &Flag::name) != 0;
    });
  };
  const Importer* found = nullptr;
  std::vector<std::string> kinds{kGenerated};
  for (const FamilyEntry& family : families) {
    for (const Importer& importer : family.importers) {
      if (importer.kind == kind && (found == nullptr || (!knows_flags(*found) && knows_flags(importer))))
        found = &importer;
      if (std::ranges::count(kinds, importer.kind) == 0) kinds.push_back(importer.kind);
    }
  }
  if (found != nullptr) return *found;
  bad_input("cannot pack '{}'; the kinds are {}{}", kind, fmt::join(kinds, ", "), suggestion(kind, kinds));
}

/// Returns the given flags other than those of `trainer pack` itself. All of them must be in `accepted`.
std::map<std::string, std::string> importer_options(const Arguments& arguments,
                                                    const std::map<std::string, std::string>& accepted) {
  std::map<std::string, std::string> options = arguments.flags;
  for (const Flag& flag : own_flags()) options.erase(flag.name);
  for (const auto& [name, value] : options) {
    if (!accepted.contains(name)) bad_input("trainer pack {} has no flag '--{}'", arguments.words[0], name);
  }
  return options;
}

Splits generate(const Arguments& arguments, Families families) {
  importer_options(arguments, {});
  std::vector<std::string> assignments(arguments.words.begin() + 1, arguments.words.end());
  assignments.front().insert(0, "family=");
  const RunSettings job(parse_overrides(assignments), families);
  Splits splits;
  for (const char* name : {"train", "val"}) splits[name] = job.family->generate(name);
  return splits;
}

Splits import(const Arguments& arguments, const Path& output, const Context& context) {
  const Importer& importer = find_importer(arguments, context.families);
  const Path source = arguments.words[1];
  if (arguments.words.size() > 2)
    bad_input("unexpected argument '{}'; trainer pack takes one SOURCE", arguments.words[2]);
  if (!exists(source)) bad_input("{} does not exist; expected {}", source.string(), importer.summary);

  ImportRequest request{source,
                        importer_options(arguments, importer.flags),
                        std::nullopt,
                        context.log,
                        arguments.has("split"),
                        [&](int64_t count, int64_t bytes, const auto& measure) {
                          return survey_items(count, bytes, measure, context.world, context.log);
                        },
                        arguments.has("skip-bad")};
  if (const Path manifest = output / "train" / kManifestName; exists(manifest)) {
    request.packed_train = Manifest::parse(read_file(manifest), manifest).description;
  }
  return importer.list(request);
}

void list_left_out(const std::vector<std::string>& faults, const Path& list, Log& log) {
  constexpr size_t kMostShown = 20;
  write_atomically(list, fmt::format("{}\n", fmt::join(faults, "\n")));
  log.warn("left out {}, which {} lists:", format_count(std::ssize(faults), "bad sample"), list.string());
  for (const std::string& fault : std::span(faults).first(std::min(kMostShown, faults.size()))) log.info("  {}", fault);
}

ExitStatus run_pack(const Arguments& arguments, const Context& context) {
  if (arguments.words.size() < 2) bad_input("trainer pack needs KIND and SOURCE; --help lists the kinds");
  const bool is_generated = arguments.words[0] == kGenerated;
  PackRequest request{
      .output = arguments.require("output-dir"),
      .source = is_generated
                    ? fmt::format("{}", fmt::join(arguments.words, " "))
                    : arguments.words[0] + " " + (std::filesystem::weakly_canonical(arguments.words[1]) / "").string()};
  if (const auto text = arguments.get("shard-samples")) {
    request.shard_samples = parse_integer(*text).value_or(0);
    if (request.shard_samples < 1) bad_input("--shard-samples is '{}', but must be a whole number above 0", *text);
  }
  request.names = arguments.get("names").value_or("");
  const auto only = arguments.get("split");
  if (only && (only->starts_with('.') || only->find('/') != std::string::npos)) {
    bad_input("--split is '{}', but must be a plain name such as val", *only);
  }

  if (!is_generated) request.review = find_importer(arguments, context.families).review;
  const auto preview = arguments.get("preview");
  if (preview && !request.review.draw)
    bad_input("trainer pack {} cannot draw its samples; leave out --preview", arguments.words[0]);
  if (preview && context.world.comm.is_root()) {
    make_folders(absolute(Path(*preview)).parent_path());
    check_writable(*preview);
  }

  Splits splits = is_generated ? generate(arguments, context.families) : import(arguments, request.output, context);
  if (only) {
    if (splits.size() > 1) context.log.info("joining the {} splits of the source as '{}'", splits.size(), *only);
    std::unique_ptr<Items> everything = join_splits(std::exchange(splits, {}));
    splits[*only] = std::move(everything);
  }
  std::vector<std::string> faults;
  for (auto& [name, items] : splits) {
    if (!arguments.has("skip-bad")) break;
    SoundItems sound = without_bad_items(std::move(items), context.world, context.log);
    items = std::move(sound.items);
    for (const std::string& fault : sound.faults) faults.push_back(fmt::format("{}: {}", name, fault));
  }
  pack(splits, request, context.world, context.log);
  if (!faults.empty() && context.world.comm.is_root())
    list_left_out(faults, request.output / (only ? "skipped-" + *only + ".txt" : "skipped.txt"), context.log);
  if (preview && context.world.comm.is_root()) {
    std::vector<std::string> names;
    names.reserve(splits.size());
    for (const auto& [name, items] : splits) names.push_back(name);
    write_preview(*preview, request.output, names, request.review);
    context.log.info("wrote {}", *preview);
  }
  return ExitStatus::finished;
}

}  // namespace

Command pack_command(Families families) {
  std::vector<Flag> flags = own_flags();
  std::string kinds = "KIND, and what its SOURCE is:\n";
  for (const FamilyEntry& family : families) {
    for (const Importer& importer : family.importers) {
      kinds += fmt::format("  {:12} {}\n", importer.kind, importer.summary);
      for (const auto& [name, help] : importer.flags) {
        if (std::ranges::count(flags, name, &Flag::name) == 0)
          flags.push_back({name, importer.switches.contains(name) ? "" : "VALUE", help});
      }
    }
  }
  kinds += fmt::format("  {:12} a family's name, followed by any data.generated.KEY=VALUE\n", kGenerated);
  return {"pack",
          "Pack source files into HDF5 shards, or resume an interrupted packing",
          "KIND SOURCE -o DATA [--split NAME]",
          kinds + "\nExample: mpirun -np 4 trainer pack imagefolder photos -o data/photos",
          flags,
          run_pack};
}

}  // namespace lockstep
