#include "lib/weights/safetensors.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "lib/core/error.h"
#include "lib/core/json.h"
#include "lib/core/pulse.h"

namespace lockstep {
namespace {

constexpr const char* kMetadata = "__metadata__";
constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

struct TypeName {
  at::ScalarType type;
  std::string_view name;
};

constexpr std::array<TypeName, 10> kTypes{{{at::kDouble, "F64"},
                                           {at::kFloat, "F32"},
                                           {at::kHalf, "F16"},
                                           {at::kBFloat16, "BF16"},
                                           {at::kLong, "I64"},
                                           {at::kInt, "I32"},
                                           {at::kShort, "I16"},
                                           {at::kChar, "I8"},
                                           {at::kByte, "U8"},
                                           {at::kBool, "BOOL"}}};

at::Tensor parse_tensor(const Json& entry, const std::shared_ptr<std::string>& file, size_t data_start) {
  const auto* type = std::ranges::find(kTypes, entry.at("dtype").get<std::string>(), &TypeName::name);
  if (type == kTypes.end()) bad_input("its type {} is not supported", to_text(entry.at("dtype")));
  const auto shape = entry.at("shape").get<std::vector<int64_t>>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (end > file->size() - data_start) {
    bad_input("the file is truncated: this tensor ends at byte {}, and the file at {}", data_start + end, file->size());
  }
  const size_t element_bytes = c10::elementSize(type->type);
  auto bytes = static_cast<double>(element_bytes);
  for (const int64_t extent : shape) bytes *= extent < 0 ? NAN : static_cast<double>(extent);
  if (begin > end || bytes != static_cast<double>(end - begin)) bad_input("its shape does not match its size");

  char* const data = file->data() + data_start + begin;
  if (reinterpret_cast<uintptr_t>(data) % element_bytes == 0) {
    return at::from_blob(data, shape, [file](void*) {}, at::dtype(type->type));
  }
  at::Tensor aligned = at::empty(shape, type->type);
  std::copy_n(data, end - begin, static_cast<char*>(aligned.data_ptr()));
  return aligned;
}

}  // namespace

void write_safetensors(const Path& path, const Safetensors& contents) {
  // The widest types first, so that every tensor is aligned without the gaps that the format forbids.
  std::vector<std::pair<std::string, at::Tensor>> tensors(contents.tensors.begin(), contents.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(), [](const auto& entry) { return entry.second.element_size(); });

  Json header = {{kMetadata, contents.metadata}};
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const auto* type = std::ranges::find(kTypes, tensor.scalar_type(), &TypeName::type);
    if (type == kTypes.end())
      fail("safetensors cannot hold '{}', which is {}", name, c10::toString(tensor.scalar_type()));
    header[name] = {
        {"dtype", type->name}, {"shape", tensor.sizes().vec()}, {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text = to_text(header);
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');

  AtomicFile out(path);
  out.file().write(bytes_of(std::array<uint64_t, 1>{text.size()}));
  out.file().write(bytes_of(text));
  for (const auto& [name, tensor] : tensors) {
    out.file().write(bytes_of_tensor(tensor.detach().cpu().contiguous()));
    pulse::beat();
  }
  out.commit();
}

Safetensors parse_safetensors(std::string bytes, const std::string& where) try {
  if (bytes.size() <= kLengthBytes) bad_input("{} is truncated: it has only {} bytes", where, bytes.size());
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, bytes.data(), kLengthBytes);
  if (bytes[kLengthBytes] != '{' || header_bytes > kMaxHeaderBytes) bad_input("{} is not a safetensors file", where);
  if (header_bytes > bytes.size() - kLengthBytes) bad_input("{} is truncated inside its header", where);

  const Json header = parse_json(std::string_view(bytes).substr(kLengthBytes, header_bytes), where);
  const auto file = std::make_shared<std::string>(std::move(bytes));
  Safetensors contents;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadata) {
      item.value().get_to(contents.metadata);
    } else {
      contents.tensors[item.key()] = with_context(fmt::format("{}: '{}'", where, item.key()), [&] {
        return parse_tensor(item.value(), file, kLengthBytes + header_bytes);
      });
    }
  }
  return contents;
} catch (const Json::exception& error) {
  bad_input("{} has a damaged header ({})", where, error.what());
}

}  // namespace lockstep
