#include "lib/train/sample_classes.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "data_hdf5/batch_plan.h"
#include "lib/core/error.h"
#include "lib/core/pulse.h"

namespace lockstep {
namespace {

constexpr const char* kLabel = "label";

}  // namespace

bool has_one_class_per_sample(const Description& description) {
  const auto field = std::ranges::find(description.fields, kLabel, &Field::name);
  return field != description.fields.end() && field->dimensions == 0 && description.attributes.contains("classes");
}

std::vector<int64_t> read_on_all_ranks(int64_t count, const std::function<int64_t(int64_t)>& value,
                                       Communicator& comm) {
  constexpr Label kReading{"reading the labels and names"};
  pulse::enter({kReading.phase}, pulse::Pace::slow);
  std::vector<int64_t> values(count);
  const Span mine = share_of(count, comm.rank(), comm.size());
  for (int64_t index = mine.begin; index < mine.end; ++index) {
    values[index] = value(index);
    pulse::beat();
  }
  comm.all_reduce(at::from_blob(values.data(), {count}, at::kLong), kReading).wait();
  return values;
}

std::vector<int64_t> read_classes(const Reader& split, Communicator& comm) {
  const int64_t classes = split.description().attributes.at("classes");
  const auto class_of = [&](int64_t index) {
    const auto stored = split.open(index);
    const int64_t label = stored->read(kLabel).integer();
    if (label < 0 || label >= classes)
      bad_input("{}: the label {} is out of range for {} classes", stored->where(), label, classes);
    return label;
  };
  return read_on_all_ranks(split.size(), class_of, comm);
}

std::vector<std::vector<int64_t>> list_samples_by_class(const Reader& split, std::string_view setting,
                                                        Communicator& comm) {
  if (!has_one_class_per_sample(split.description())) {
    bad_input("{} needs one class for each sample, which {} data does not have", setting, split.description().family);
  }
  std::vector<std::vector<int64_t>> samples(split.description().attributes.at("classes").get<size_t>());
  for (int64_t index = 0; const int64_t label : read_classes(split, comm)) samples[label].push_back(index++);
  return samples;
}

}  // namespace lockstep
