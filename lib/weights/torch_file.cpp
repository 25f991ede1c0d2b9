#include "lib/weights/torch_file.h"

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/pickler.h>

#include <cstring>
#include <set>

#include "lib/core/error.h"
#include "lib/core/notices.h"
#include "lib/weights/key_prefixes.h"
#include "lib/weights/pickle.h"
#include "lib/weights/zip_records.h"

namespace lockstep {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

/// The bytes of a storage, by its key.
using Storages = std::function<at::Tensor(const std::string& key)>;

const Pickled& item(const Pickled& value, size_t index) {
  if (index >= value.items.size()) bad_input("a tensor in it is damaged");
  return *value.items[index];
}

/// `reference` is ("storage", type, key, device, elements).
at::ScalarType element_type(const Pickled& reference) {
  static const std::map<std::string, at::ScalarType> types = {
      {"DoubleStorage", at::kDouble},     {"FloatStorage", at::kFloat}, {"HalfStorage", at::kHalf},
      {"BFloat16Storage", at::kBFloat16}, {"LongStorage", at::kLong},   {"IntStorage", at::kInt},
      {"ShortStorage", at::kShort},       {"CharStorage", at::kChar},   {"ByteStorage", at::kByte},
      {"BoolStorage", at::kBool}};
  const std::string& name = item(reference, 1).text;
  const auto type = types.find(name.substr(name.rfind('.') + 1));
  if (type == types.end()) bad_input("it has a tensor in a {}, which is not supported", name);
  return type->second;
}

/// The call that rebuilds the tensor, if `value` is one or a parameter that holds one.
const Pickled* find_tensor(const Pickled& value) {
  const Pickled& inner =
      value.text.starts_with("torch._utils._rebuild_parameter") && value.kind == Kind::call ? item(value, 0) : value;
  return inner.kind == Kind::call && inner.text.starts_with("torch._utils._rebuild_tensor") ? &inner : nullptr;
}

/// `call` has (storage, offset, sizes, strides, ...).
at::Tensor rebuild(const Pickled& call, const Storages& storages) {
  const auto integers = [](const Pickled& tuple) {
    std::vector<int64_t> values(tuple.items.size());
    std::ranges::transform(tuple.items, values.begin(), &Pickled::integer);
    return values;
  };
  const Pickled& reference = item(call, 0);
  const at::ScalarType type = element_type(reference);
  if (reference.items.size() > 5 && item(reference, 5).kind == Kind::sequence) {
    bad_input("it has views of storages, as PyTorch before 0.4 wrote them; load and save it again");
  }
  // as_strided() refuses to reach outside the storage.
  return storages(item(reference, 2).text)
      .view(type)
      .as_strided(integers(item(call, 2)), integers(item(call, 3)), item(call, 1).integer);
}

/// An OrderedDict of Python 2 has its entries as an argument.
std::vector<std::pair<const Pickled*, const Pickled*>> entries_of(const Pickled& value) {
  auto entries = value.entries;
  if (value.kind == Kind::call && value.text == "collections.OrderedDict" && !value.items.empty()) {
    for (const Pickled* pair : item(value, 0).items) entries.emplace_back(&item(*pair, 0), &item(*pair, 1));
  }
  return entries;
}

/// A mapping of names to tensors within a file.
struct StateDict {
  const Pickled* mapping = nullptr;
  std::string path;  ///< The keys that lead to it, joined by dots.
  int64_t tensors = 0;
};

void list_state_dicts(const Pickled& value, const std::string& path, int depth, std::vector<StateDict>& found) {
  constexpr int kDeepest = 3;
  constexpr size_t kMostMappings = 1000;  // A pickle can refer to one mapping many times.
  const size_t place = found.size();
  found.push_back({&value, path});
  for (const auto& [key, inner] : entries_of(value)) {
    if (key->kind != Kind::text) continue;
    if (find_tensor(*inner) != nullptr) {
      ++found[place].tensors;
    } else if (depth < kDeepest && found.size() < kMostMappings && key->text.find("optim") == std::string::npos &&
               !entries_of(*inner).empty()) {
      list_state_dicts(*inner, path.empty() ? key->text : path + "." + key->text, depth + 1, found);
    }
  }
}

/// Takes the state dict with a usual name, or else the largest. An average of the weights is taken only if there is no
/// other. Adds the keys to `order` as the file has them.
NamedTensors find_state_dict(const Pickled& root, const Storages& storages, std::vector<std::string>& order) {
  static const std::set<std::string> usual{
      "state_dict", "model_state_dict", "model",   "module", "network_weights", "model_state",
      "net",        "network",          "weights", "params"};
  std::vector<StateDict> all;
  list_state_dicts(root, "", 0, all);
  std::erase_if(all, [](const StateDict& each) { return each.tensors == 0; });
  if (all.empty()) return {};
  const StateDict& chosen = *std::ranges::max_element(all, {}, [](const StateDict& each) {
    return std::tuple(!names_an_average(each.path), usual.contains(each.path.substr(each.path.rfind('.') + 1)),
                      each.tensors);
  });
  if (!chosen.path.empty() && chosen.path != "state_dict")
    note("place of a state dict", "the weights", fmt::format("took the state dict under '{}'", chosen.path));
  for (const StateDict& other : all) {
    if (&other == &chosen || 2 * other.tensors < chosen.tensors) continue;
    note("another state dict", "the weights",
         fmt::format("the file also has {} under '{}', which is not used",
                     names_an_average(other.path) ? "an EMA copy" : "a state dict", other.path));
  }
  NamedTensors tensors;
  for (const auto& [key, inner] : entries_of(*chosen.mapping)) {
    if (const Pickled* call = find_tensor(*inner); call != nullptr && key->kind == Kind::text) {
      tensors[key->text] = rebuild(*call, storages);
      order.push_back(key->text);
    }
  }
  return tensors;
}

const Pickled& member(const Pickled& mapping, std::string_view name) {
  static const Pickled none;
  for (const auto& [key, value] : entries_of(mapping)) {
    if (key->text == name) return *value;
  }
  return none;
}

/// A number becomes a scalar; what is neither stays undefined.
at::Tensor value_of(const Pickled& value, const Storages& storages) {
  if (const Pickled* call = find_tensor(value)) return rebuild(*call, storages);
  if (value.kind == Kind::integer) return at::full({}, value.integer, at::kDouble);
  return value.kind == Kind::real ? at::full({}, value.real, at::kDouble) : at::Tensor();
}

TorchCheckpoint find_contents(const Pickled& root, const Storages& storages, bool weights_only) {
  TorchCheckpoint found;
  found.weights = find_state_dict(root, storages, found.keys);
  if (weights_only) return found;
  for (const auto& [key, value] : entries_of(root)) {
    if (const at::Tensor number = value_of(*value, storages); number.defined() && number.numel() == 1)
      found.numbers[key->text] = number.item<double>();
  }
  const Pickled& optimizer = member(root, "optimizer");
  std::map<int64_t, const Pickled*> states;
  for (const auto& [id, state] : entries_of(member(optimizer, "state"))) states[id->integer] = state;
  for (const Pickled* group : member(optimizer, "param_groups").items) {
    for (const Pickled* id : member(*group, "params").items) {
      NamedTensors& state = found.optimizer.emplace_back();
      if (!states.contains(id->integer)) continue;
      for (const auto& [kind, value] : entries_of(*states[id->integer])) {
        if (const at::Tensor tensor = value_of(*value, storages); tensor.defined()) state[kind->text] = tensor;
      }
    }
  }
  return found;
}

at::Tensor copy_of(std::string_view bytes) {
  at::Tensor copy = at::empty({std::ssize(bytes)}, at::kByte);
  std::ranges::copy(bytes, static_cast<char*>(copy.data_ptr()));
  return copy;
}

TorchCheckpoint parse_zip(const std::string& bytes, bool weights_only) {
  const ZipRecords archive(bytes);
  if (archive.contains("archive_format"))
    bad_input("it is a model from torch.export, not a state dict; train it with model.arch=exported and model.file");
  const std::string pickle = archive.text("data.pkl");
  std::string_view unread = pickle;
  Unpickler unpickler;
  std::map<std::string, at::Tensor> storages;
  return find_contents(
      unpickler.read(unread),
      [&](const std::string& key) {
        at::Tensor& storage = storages[key];
        if (!storage.defined()) storage = archive.bytes("data/" + key);
        return storage;
      },
      weights_only);
}

// Five pickles: a magic number, a version, the machine, the object and its storages' keys. Then each storage, after its
// number of elements.
TorchCheckpoint parse_legacy(std::string_view unread, bool weights_only) {
  Unpickler unpickler;
  for (int i = 0; i < 3; ++i) unpickler.read(unread);
  const Pickled& root = unpickler.read(unread);
  const Pickled& keys = unpickler.read(unread);
  std::map<std::string, size_t> element_bytes;
  for (const Pickled& value : unpickler.values()) {
    if (value.kind == Kind::reference && item(value, 0).text == "storage") {
      element_bytes[item(value, 2).text] = c10::elementSize(element_type(value));
    }
  }
  std::map<std::string, std::string_view> storages;
  for (const Pickled* key : keys.items) {
    uint64_t elements = 0;
    if (!element_bytes.contains(key->text)) bad_input("its list of storages is damaged");
    const size_t size = element_bytes[key->text];
    if (unread.size() >= sizeof elements) std::memcpy(&elements, unread.data(), sizeof elements);
    if (unread.size() < sizeof elements || elements > (unread.size() - sizeof elements) / size)
      bad_input("the file is truncated");
    storages[key->text] = unread.substr(sizeof elements, elements * size);
    unread.remove_prefix(sizeof elements + elements * size);
  }
  return find_contents(root, [&](const std::string& key) { return copy_of(storages[key]); }, weights_only);
}

TorchCheckpoint parse(const std::string& bytes, bool weights_only) try {
  TorchCheckpoint found =
      ZipRecords::is_zip(bytes) ? parse_zip(bytes, weights_only) : parse_legacy(bytes, weights_only);
  if (found.weights.empty()) bad_input("it holds no state dict; in Python, save model.state_dict() and not the model");
  return found;
} catch (const c10::Error& error) {
  bad_input("it is truncated or damaged ({})", error.what_without_backtrace());
}

c10::IValue state_dict_of(const NamedTensors& tensors) {
  c10::Dict<std::string, at::Tensor> dictionary;
  // Copies, because a view would take all of its storage along.
  for (const auto& [key, tensor] : tensors)
    dictionary.insert(key, tensor.detach().cpu().clone(at::MemoryFormat::Contiguous));
  return dictionary;
}

void save(const Path& path, const c10::IValue& value) {
  // Not pickle_save(), whose type tags torch.load refuses.
  std::string pickle;
  torch::jit::Pickler pickler([&](const char* bytes, size_t count) { pickle.append(bytes, count); }, nullptr, nullptr,
                              nullptr, nullptr,
                              /*tag_aggregates=*/false);
  pickler.protocol();
  pickler.pushIValue(value);
  pickler.stop();

  std::string file;
  caffe2::serialize::PyTorchStreamWriter archive([&](const void* bytes, size_t count) {
    file.append(static_cast<const char*>(bytes), count);
    return count;
  });
  archive.writeRecord("data.pkl", pickle.data(), pickle.size());
  for (int key = 0; const at::Tensor& tensor : pickler.tensorData())
    archive.writeRecord(fmt::format("data/{}", key++), tensor.const_data_ptr(), tensor.nbytes());
  archive.writeEndOfFile();
  write_atomically(path, file);
}

}  // namespace

bool is_torch_file(std::string_view bytes) {
  return ZipRecords::is_zip(bytes) ||
         (bytes.starts_with('\x80') && bytes.substr(0, 32).find(kLegacyMagic) != std::string_view::npos);
}

NamedTensors parse_torch_file(const std::string& bytes) { return parse(bytes, /*weights_only=*/true).weights; }
TorchCheckpoint parse_torch_checkpoint(const std::string& bytes) { return parse(bytes, /*weights_only=*/false); }

void write_torch_file(const Path& path, const NamedTensors& tensors) { save(path, state_dict_of(tensors)); }

void write_torch_checkpoint(const Path& path, const std::string& key, const NamedTensors& tensors, const Json& beside) {
  c10::impl::GenericDict checkpoint(c10::StringType::get(), c10::AnyType::get());
  for (const auto& [name, value] : beside.items()) {
    if (value.is_string()) checkpoint.insert(name, value.get<std::string>());
    if (value.is_number_integer()) checkpoint.insert(name, value.get<int64_t>());
    if (value.is_number_float()) checkpoint.insert(name, value.get<double>());
  }
  checkpoint.insert(key, state_dict_of(tensors));
  save(path, checkpoint);
}

}  // namespace lockstep
