#include "lib/nn/user_model.h"

#include <algorithm>

#include "lib/core/error.h"

namespace lockstep::nn {

std::vector<std::string> with_user_model_archs(std::vector<std::string> built_in) {
  built_in.emplace_back(kScriptArch);
  return built_in;
}

bool is_user_model(const std::string& arch) { return std::ranges::count(with_user_model_archs({}), arch) != 0; }

UserModel::UserModel(torch::nn::Module& owner, const std::string& arch, const std::string& file, int64_t classes)
    : classes_(classes) {
  if (arch != kScriptArch) fail("model.arch={} is not a format of user models", arch);
  script_ = Script::attach(owner, file);
}

at::Tensor UserModel::logits(const at::Tensor& input, const at::Tensor& keys, at::IntArrayRef spatial_sizes) const {
  std::vector<int64_t> expected{input.size(0), classes_};
  expected.insert(expected.end(), spatial_sizes.begin(), spatial_sizes.end());
  return script_->forward(input, keys, expected);
}

at::TensorOptions UserModel::options() const { return script_->options(); }

}  // namespace lockstep::nn
