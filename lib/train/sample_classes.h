#pragma once

// The classes of a split's samples, for data whose records have one class number in the field "label".

#include <string_view>
#include <vector>

#include "data_hdf5/reader.h"
#include "lib/comm/communicator.h"

namespace lockstep {

bool has_one_class_per_sample(const Description& description);

/// Returns value(index) for each of `count` samples. The ranks share the calls. Collective.
std::vector<int64_t> read_on_all_ranks(int64_t count, const std::function<int64_t(int64_t)>& value, Communicator& comm);

/// Returns the class of each sample. Collective.
std::vector<int64_t> read_classes(const Reader& split, Communicator& comm);

/// Returns the samples of each class. Throws an InputError that names `setting` for data without classes. Collective.
std::vector<std::vector<int64_t>> list_samples_by_class(const Reader& split, std::string_view setting,
                                                        Communicator& comm);

}  // namespace lockstep
