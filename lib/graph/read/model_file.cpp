#include "lib/graph/model_file.h"

#include <ATen/ATen.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/graph/read/graph_reader.h"
#include "lib/graph/run/numbers.h"
#include "lib/weights/zip_records.h"

namespace lockstep::graph {
namespace {

using Kind = StoredTensor::Kind;

constexpr int kSchemaVersion = 8;
constexpr int kManifestVersion = 1;
constexpr int64_t kLargestJson = 256 << 20;
constexpr double kMostElements = 0x1p34;

constexpr const char* kFormatRecord = "archive_format";
constexpr const char* kManifest = "lockstep/manifest.json";
constexpr const char* kWithoutWeights = "lockstep/without_weights";
constexpr const char* kEvaluationFolder = "lockstep/evaluation/";
/// lockstep_export wraps the model and its loss in one module, with these names.
constexpr std::string_view kModelPrefix = "model.";

class FileReader {
 public:
  explicit FileReader(std::string_view bytes) : archive_(bytes) {}

  ModelFile read() && {
    if (!archive_.contains(kFormatRecord)) {
      if (archive_.contains("constants.pkl")) bad_input("it is a TorchScript module; set model.arch=script");
      if (archive_.contains("data.pkl"))
        bad_input("it is from torch.save, and holds no graph; write the model with lockstep_export.save");
      bad_input("it is not from torch.export in PyTorch 2.10 or newer");
    }
    keep(kFormatRecord);
    file_.records[kWithoutWeights] = "";
    file_.has_both_graphs = archive_.contains(kManifest);
    if (file_.has_both_graphs) {
      manifest_ = read_json(kManifest);
      if (const int version = manifest_.at("version"); version > kManifestVersion)
        bad_input(
            "it has version {} of lockstep_export's format, but this trainer reads up to version {}; update Lockstep",
            version, kManifestVersion);
      file_.unused_outputs = manifest_.at("unused_outputs");
    }
    file_.training = read_program("", "training");
    file_.evaluation = file_.has_both_graphs ? read_program(kEvaluationFolder, "evaluation") : file_.training;
    return std::move(file_);
  }

 private:
  const std::string& keep(const std::string& record) { return file_.records[record] = archive_.text(record); }

  Tree read_json(const std::string& record) {
    if (!archive_.contains(record))
      bad_input("it has no {}; export the model again with PyTorch 2.10 or newer", record);
    if (archive_.size(record) > kLargestJson)
      bad_input("its {} has {}, but the limit is {}", record, format_bytes(archive_.size(record)),
                format_bytes(kLargestJson));
    return Tree::parse(keep(record));
  }

  /// `entry` is a PayloadMeta of the schema.
  at::Tensor read_tensor(const Tree& entry, const std::string& folder, const std::string& key, bool is_weight) {
    if (entry.at("use_pickle").get<bool>())
      bad_input("'{}' is stored as pickled Python code, which the trainer does not run; it must be a plain tensor",
                key);
    const Tree& description = entry.at("tensor_meta");
    const Value layout = read_tensor_description(description);
    const std::vector<int64_t> sizes = layout.sizes();
    if (layout.elements() > kMostElements) bad_input("'{}' has more than 2^34 values, which is the limit", key);
    const std::string record = folder + entry.at("path_name").get<std::string>();
    const int64_t offset = description.at("storage_offset").at("as_int");
    at::Tensor& tensor = tensors_[{record, sizes, layout.strides, offset}];
    if (tensor.defined() && tensor.numel() > 0) return tensor;

    if (layout.elements() == 0 || (is_weight && archive_.contains(kWithoutWeights)))
      return tensor = at::zeros({}, layout.type).expand(sizes).detach();
    if (!is_weight) keep(record);
    at::Tensor& storage = storages_[record];
    const bool is_shared = storage.defined();
    if (!is_shared) storage = archive_.bytes(record);
    // as_strided() refuses to reach outside the storage. Tensors that only overlap in it are trained separately.
    const at::Tensor view = storage.view(layout.type).as_strided(sizes, layout.strides, offset);
    return tensor = is_shared && view.is_non_overlapping_and_dense() ? view.clone() : view.variable_data();
  }

  /// Returns the index of the tensor in the file's list, and adds it if it is new.
  size_t store(const std::string& name, Kind kind, const std::string& folder, const Tree& constants) {
    // Each graph numbers its literal tensors by itself.
    const bool is_literal = kind == Kind::constant && name.find("lifted_tensor") != std::string::npos;
    const auto [found, is_new] = indices_.emplace(is_literal ? folder + name : name, file_.tensors.size());
    if (!is_new) return found->second;

    const bool is_weight = kind != Kind::constant;
    const Tree& entry = (is_weight ? weights_ : constants).at("config").at(name);
    at::Tensor values = read_tensor(entry, is_weight ? "data/weights/" : folder + "data/constants/", name, is_weight);
    if (kind == Kind::parameter && entry.at("tensor_meta").at("requires_grad").get<bool>()) values.requires_grad_();
    std::string key = name;
    if (file_.has_both_graphs && name.starts_with(kModelPrefix)) key.erase(0, kModelPrefix.size());
    if (!is_weight || (file_.has_both_graphs && key == name)) key.insert(0, kPrivatePrefix);
    file_.tensors.push_back({key, kind, values});
    return found->second;
  }

  void read_inputs(const Tree& specifications, const std::string& folder, GraphReader& reader, Graph& graph) {
    const Tree constants = read_json(folder + "data/constants/model_constants_config.json");
    std::map<const c10::TensorImpl*, ValueId> known;
    for (const Tree& specification : specifications) {
      const auto [kind, input] = only_member(specification);
      if (kind == "constant_input") continue;
      if (kind == "user_input") {
        if (input.at("arg").contains("as_none")) continue;
        ValueId& place = graph.batch == kNoValue ? graph.batch : graph.target;
        if (&place == &graph.target && (!file_.has_both_graphs || place != kNoValue))
          bad_input(
              "its model takes several inputs, but the trainer passes only one, the batch; lockstep_export.save takes "
              "a loss separately");
        place = reader.define(input.at("arg").at("as_tensor").at("name"));
        continue;
      }
      if (kind != "parameter" && kind != "buffer" && kind != "tensor_constant")
        bad_input("its graph has an input of the kind '{}', which is not supported", kind);
      const bool is_buffer = kind == "buffer" && input.at("persistent").get<bool>();
      const size_t index =
          store(input.at(kind + "_name"),
                kind == "parameter" ? Kind::parameter : (is_buffer ? Kind::buffer : Kind::constant), folder, constants);
      const std::string name = input.at("arg").at("name");
      const auto [tied, is_first] = known.emplace(file_.tensors[index].values.unsafeGetTensorImpl(), kNoValue);
      if (is_first) graph.stored.push_back({tied->second = reader.define(name), index});
      reader.alias(name, tied->second);
    }
    if (graph.batch == kNoValue || graph[graph.batch].rank() == 0 || graph[graph.batch].axes[0].size == 0 ||
        !c10::isFloatingType(graph[graph.batch].type))
      bad_input("its model does not take a batch of floating-point numbers");
  }

  size_t index_of_buffer(const std::string& name) const {
    if (!indices_.contains(name)) bad_input("its graph is damaged: it updates '{}', which it does not have", name);
    return indices_.at(name);
  }

  /// Returns the place of the logits among the outputs of a plain file, and notes the names of the others.
  size_t choose_logits(const Tree& module, size_t outputs) {
    const std::string text = module.at("module_call_graph").at(0).at("signature").at("out_spec");
    const Tree structure = Tree::parse(text).at(1);
    const Tree& type = structure.at("type");
    std::vector<std::string> names;
    if (type == "builtins.dict" || type == "collections.OrderedDict")
      names = Tree::parse(structure.at("context").get<std::string>());
    const auto is_main = [](const std::string& name) { return name == "out" || name == "logits"; };
    size_t main = std::ranges::find_if(names, is_main) - names.begin();
    if (names.size() == 1) main = 0;
    if (!names.empty() && (main == names.size() || (main > 0 && names.size() != outputs)))
      bad_input("its model returns a dictionary, which must have the logits under 'out' or 'logits'");
    for (size_t i = 0; i < (names.empty() ? outputs : names.size()); ++i) {
      if (i != main) file_.unused_outputs.push_back(names.empty() ? std::to_string(i) : names[i]);
    }
    return main;
  }

  void read_outputs(const Tree& module, const std::string& mode, GraphReader& reader, Graph& graph) {
    std::vector<ValueId> outputs;
    for (const Tree& specification : module.at("signature").at("output_specs")) {
      const auto [kind, output] = only_member(specification);
      if (kind == "user_output") {
        outputs.push_back(reader.read_argument(output.at("arg")).value);
      } else if (kind == "buffer_mutation") {
        graph.updates.push_back({reader.find(output.at("arg").at("name")), index_of_buffer(output.at("buffer_name"))});
      } else if (kind != "user_input_mutation") {
        bad_input("its graph has an output of the kind '{}', which is not supported", kind);
      }
    }
    size_t next = file_.has_both_graphs ? 0 : choose_logits(module, outputs.size());
    const auto take = [&] {
      if (next >= outputs.size() || outputs[next] == kNoValue || !graph[outputs[next]].is_tensor)
        bad_input("its model does not return a tensor");
      return outputs[next++];
    };
    graph.logits = take();
    if (graph.target != kNoValue) graph.loss = take();
    if (!file_.has_both_graphs || mode != "training") return;
    for (const Tree& name : manifest_.at("assigned_buffers")) graph.updates.push_back({take(), index_of_buffer(name)});
  }

  /// A plain file lists all that tracing has assumed. Its inequalities mostly exclude a size of 1, and do not change
  /// the graph, so only the equations are kept.
  static void read_plain_conditions(const Tree& program, Graph& graph) {
    for (const std::string code : program.value("guards_code", Tree::array())) {
      try {
        if (code.find("==") != std::string::npos && holds(code, graph[graph.batch].sizes()))
          graph.conditions.push_back({code});
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the condition is about strides, not sizes.
      }
    }
  }

  Graph read_program(const std::string& folder, const std::string& mode) {
    const Tree program = read_json(folder + "models/model.json");
    if (const int major = program.at("schema_version").at("major"); major != kSchemaVersion) {
      bad_input("it has version {} of torch.export's schema, but this trainer reads version {}; {}", major,
                kSchemaVersion,
                major > kSchemaVersion ? "update Lockstep, or export with PyTorch 2.10 or 2.11"
                                       : "export it again with PyTorch 2.10 or newer");
    }
    if (weights_.is_null()) weights_ = read_json("data/weights/model_weights_config.json");
    const Tree& module = program.at("graph_module");
    Graph graph;
    GraphReader reader(module.at("graph"), graph);
    read_inputs(module.at("signature").at("input_specs"), folder, reader, graph);
    reader.read_nodes();
    read_outputs(module, mode, reader, graph);
    if (!file_.has_both_graphs) {
      read_plain_conditions(program, graph);
      return graph;
    }
    for (Node& node : graph.nodes) node.layer.erase(0, node.layer.starts_with("model") ? kModelPrefix.size() : 0);
    for (const Tree& condition : manifest_.at(mode + "_conditions")) {
      graph.conditions.push_back({condition.at("code"), condition.at("source")});
      holds(graph.conditions.back().code, graph[graph.batch].sizes());  // Refuses code that cannot be evaluated.
    }
    return graph;
  }

  ZipRecords archive_;
  ModelFile file_;
  Tree manifest_;
  Tree weights_;
  std::map<std::string, size_t> indices_;  // By the name in the file.
  std::map<std::string, at::Tensor> storages_;
  std::map<std::tuple<std::string, std::vector<int64_t>, std::vector<int64_t>, int64_t>, at::Tensor> tensors_;
};

/// Turns the libraries' errors into InputErrors.
template <class Read>
auto reading(std::string_view bytes, const Read& read) try {
  if (!ZipRecords::is_zip(bytes))
    bad_input("it is not a zip archive, as lockstep_export.save and torch.export.save write");
  return read();
} catch (const c10::Error& error) {
  bad_input("it is truncated or damaged ({})", error.msg());
} catch (const Tree::exception& error) {
  bad_input("its graph is damaged ({})", error.what());
}

}  // namespace

ModelFile ModelFile::parse(std::string_view bytes) {
  return reading(bytes, [&] { return FileReader(bytes).read(); });
}

bool ModelFile::is_exported(std::string_view bytes) {
  return ZipRecords::is_zip(bytes) && reading(bytes, [&] { return ZipRecords(bytes).contains(kFormatRecord); });
}

bool ModelFile::has_loss(std::string_view bytes) {
  return reading(bytes, [&] {
    const ZipRecords archive(bytes);
    return archive.contains(kManifest) && Tree::parse(archive.text(kManifest)).value("has_loss", false);
  });
}

}  // namespace lockstep::graph
