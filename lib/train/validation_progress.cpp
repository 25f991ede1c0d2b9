#include "lib/train/validation_progress.h"

#include <ATen/ATen.h>

namespace lockstep {

// CBOR, unlike JSON text, keeps NaN and names that are not UTF-8.
std::string ValidationProgress::to_bytes() const {
  Json list = Json::array();
  for (const auto& [number, batch] : batches) {
    const at::Tensor rows = batch.rows.cpu().contiguous();
    const auto* const first = static_cast<const uint8_t*>(rows.const_data_ptr());
    list.push_back({{"number", number},
                    {"shape", rows.sizes().vec()},
                    {"rows", Json::binary(std::vector(first, first + rows.nbytes()))},
                    {"names", batch.names}});
  }
  std::string bytes;
  Json::to_cbor({{"counts", counts}, {"batches", list}}, bytes);
  return bytes;
}

void ValidationProgress::add(const std::string& bytes) {
  const Json other = Json::from_cbor(bytes);
  counts.resize(std::max(counts.size(), other.at("counts").size()));
  for (size_t i = 0; const int64_t count : other.at("counts")) counts[i++] += count;
  for (const Json& batch : other.at("batches")) {
    const at::Tensor rows = at::empty(batch.at("shape").get<std::vector<int64_t>>(), at::kDouble);
    std::ranges::copy(batch.at("rows").get_binary(), static_cast<uint8_t*>(rows.data_ptr()));
    batches[batch.at("number")] = {rows, batch.at("names")};
  }
}

MetricTotals ValidationProgress::totals() const {
  MetricTotals totals{at::tensor(counts, at::kLong)};
  std::vector<at::Tensor> rows;
  for (const auto& [number, batch] : batches) {
    rows.push_back(batch.rows);
    totals.names.insert(totals.names.end(), batch.names.begin(), batch.names.end());
  }
  totals.rows = at::cat(rows);
  return totals;
}

}  // namespace lockstep
