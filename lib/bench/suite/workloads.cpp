#include "lib/bench/suite/workloads.h"

#include <fmt/format.h>

#include <array>
#include <sstream>

namespace lockstep::suite {
namespace {

struct Workload {
  std::string_view family;
  const char* model;
  const char* on_cpu;  ///< Sized so that a repeat takes about two seconds on one core.
  const char* on_gpu;
};

constexpr std::array kWorkloads{
    Workload{"classification", "model.arch=resnet50 model.classes=1000",
             "data.generated.size=96 train.micro_batch=4 bench.steps=4",
             "data.generated.size=224 train.micro_batch=64 bench.steps=50"},
    Workload{"segmentation", "model.arch=isdnet model.classes=15",
             "data.generated.size=192 data.train.crop=192 train.micro_batch=2 bench.steps=4",
             "data.generated.size=512 data.train.crop=512 train.micro_batch=4 bench.steps=50"},
    Workload{"points", "model.arch=pscu",
             "data.input_points=256 data.target_points=1024 train.micro_batch=2 bench.steps=6",
             "data.input_points=2048 data.target_points=8192 train.micro_batch=8 bench.steps=30"},
    Workload{"volume", "model.arch=unet3d data.train.augment=false",
             "data.patch=[32,32,32] data.generated.size=[32,32,32] train.micro_batch=1 bench.steps=6",
             "data.patch=[96,96,96] data.generated.size=[96,96,96] train.micro_batch=2 bench.steps=30"},
    Workload{"forecasting", "model.arch=lanegcn", "train.micro_batch=2 bench.steps=5",
             "train.micro_batch=16 bench.steps=50"},
    Workload{"fields", "model.arch=unet model.widths=[32,64,128]",
             "data.generated.size=[96,96] train.micro_batch=4 bench.steps=8",
             "data.generated.size=[256,256] train.micro_batch=16 bench.steps=50"}};

}  // namespace

std::vector<std::string> workload_of(const std::string& family, bool on_gpu) {
  std::string text =
      "data.path=synthetic optimizer.name=adamw optimizer.lr=0.0001 train.replacement=true "
      "train.steps_per_epoch=1000 bench.warmup_steps=2";
  for (const Workload& workload : kWorkloads) {
    if (workload.family == family)
      text += fmt::format(" {} {}", workload.model, on_gpu ? workload.on_gpu : workload.on_cpu);
  }
  std::vector<std::string> settings{"family=" + family};
  std::istringstream words(text);
  for (std::string word; words >> word;) settings.push_back(word);
  return settings;
}

}  // namespace lockstep::suite
