# Every header that release 089d0d6 installed. InstallHeaders.cmake reads this table and installs each path, so that a
# program that was written for the release still compiles. Never remove a row, and never edit an INCLUDED list.
#
# released(PATH [NOW header...] [INCLUDED header...] [DECLARES code])
#   NOW       The headers that hold the declarations of PATH, if the declarations have moved.
#   INCLUDED  What PATH included in the release. A program may rely on any of these without including it.
#   DECLARES  The released names of renamed classes and functions, as C++ inside namespace lockstep.

# Headers whose declarations have moved.
released(app/script_flags.h NOW app/compat/reference_flags.h
  INCLUDED app/command.h
  DECLARES [[inline std::vector<Flag> script_flags() { return reference_flags(); }]])
released(lib/core/claim.h NOW lib/core/folder_lock.h
  INCLUDED <memory> <optional> <string> <thread> lib/core/error.h lib/core/files.h
  DECLARES [[using Claim = FolderLock;]])
released(lib/ops/attention.h NOW lib/ops/ragged/attention.h
  INCLUDED <cstdint>)
released(lib/ops/autograd_support.h NOW lib/ops/support/autograd_support.h
  INCLUDED <torch/autograd.h> <memory>)
released(lib/ops/batch_norm_simd.h NOW lib/ops/norm/batch_norm_simd.h
  INCLUDED <cstddef>)
released(lib/ops/convolution_kernel.h NOW lib/ops/conv/convolution_kernel.h
  INCLUDED <algorithm> <memory> lib/ops/convolution.h)
released(lib/ops/dense_simd.h NOW lib/ops/gemm/dense_simd.h
  INCLUDED <cstdint>)
released(lib/ops/gemm_simd.h NOW lib/ops/gemm/gemm_simd.h
  INCLUDED <cstddef>)
released(lib/ops/gpu_support.h NOW lib/ops/gpu/gpu_support.h
  INCLUDED <ATen/core/Tensor.h> <functional> <string_view> lib/core/error.h)
released(lib/ops/grouping_simd.h NOW lib/ops/points/grouping_simd.h
  INCLUDED <cstddef> lib/ops/point_kernels.h)
released(lib/ops/lookahead.h NOW lib/ops/conv/lookahead.h
  INCLUDED <algorithm> <cstdint>)
released(lib/ops/matmul_simd.h NOW lib/ops/gemm/matmul_simd.h
  INCLUDED <cstddef>)
released(lib/ops/on_both.h NOW lib/ops/gpu/on_both.h)
released(lib/ops/point_kernels.h NOW lib/ops/points/point_kernels.h
  INCLUDED <cmath> <cstdint> <cstring> lib/ops/on_both.h)
released(lib/ops/point_search_simd.h NOW lib/ops/points/point_search_simd.h
  INCLUDED <array> <cstdint> <span> <vector>)
released(lib/ops/product.h NOW lib/ops/gemm/product.h
  INCLUDED <ATen/core/Tensor.h>)
released(lib/ops/rows_simd.h NOW lib/ops/ragged/rows_simd.h
  INCLUDED <cstdint>)
released(lib/ops/upsampled_loss_kernels.h NOW lib/ops/loss/upsampled_loss_kernels.h
  INCLUDED <cmath> <cstdint> lib/ops/on_both.h)
released(lib/ops/winograd_simd.h NOW lib/ops/conv/winograd_simd.h
  INCLUDED <cstddef> <cstdint>)
released(lib/train/attempt.h NOW lib/train/training_loop.h lib/train/compat/attempt.h
  INCLUDED lib/device/readback.h lib/train/checkpoint_writer.h lib/train/earlier_run.h lib/train/stop_requests.h lib/train/training_log.h)
released(lib/train/checkpoint.h NOW lib/train/checkpoint/checkpoint.h
  INCLUDED <string> lib/comm/communicator.h lib/core/error.h lib/core/json.h lib/weights/named_tensors.h)
released(lib/train/checkpoint_writer.h NOW lib/train/checkpoint/checkpoint_writer.h
  INCLUDED lib/core/worker.h lib/train/run_folder.h)
released(lib/train/earlier_run.h NOW lib/train/checkpoint/earlier_run.h
  INCLUDED <memory> <optional> lib/train/job.h lib/train/run_folder.h lib/weights/torch_file.h)
released(lib/train/family.h NOW lib/family/family.h
  INCLUDED <ATen/core/Tensor.h> <torch/nn/module.h> <concepts> <memory> <span> <string> <vector> data_hdf5/batch_plan.h data_hdf5/reader.h lib/core/error.h lib/core/schema.h lib/data/batch.h lib/data/importer.h lib/formats/image.h lib/weights/named_tensors.h
  DECLARES [[using Tally = MetricTotals;]])
released(lib/train/family_entry.h NOW lib/family/entry.h
  INCLUDED <functional> <memory> <span> <string> <vector> lib/device/precision.h lib/train/step_input.h lib/train/translation.h
  DECLARES [[using FamilyLoop = FamilyModel;]])
released(lib/train/fault_report.h NOW lib/train/health/fault_report.h
  INCLUDED lib/train/family_entry.h lib/train/replica.h)
released(lib/train/flat_parameters.h NOW lib/train/step/flat_parameters.h lib/family/model_state.h
  INCLUDED <torch/nn/module.h> <string> <vector> lib/weights/named_tensors.h)
released(lib/train/global_sums.h NOW lib/train/step/global_sums.h
  INCLUDED lib/train/family.h)
released(lib/train/job.h NOW lib/train/run_settings.h
  INCLUDED <memory> <string> lib/comm/world.h lib/train/family_entry.h lib/train/optimizer.h lib/train/schedule.h lib/train/settings.h
  DECLARES [[using Job = RunSettings;]])
released(lib/train/loop.h NOW lib/family/make_entry.h
  INCLUDED <ATen/core/grad_mode.h> lib/core/timeline.h lib/train/family_entry.h lib/train/global_sums.h lib/train/replica.h
  DECLARES [[
template <Family F>
using Loop = FamilyModelOf<F>;
template <Family F>
using Setup = FamilySetupOf<F>;]])
released(lib/train/loss_scale.h NOW lib/train/step/loss_scale.h
  INCLUDED lib/weights/named_tensors.h)
released(lib/train/optimizer.h NOW lib/train/step/optimizer.h
  INCLUDED <optional> <string> <vector> lib/core/schema.h lib/train/flat_parameters.h)
released(lib/train/reducer.h NOW lib/train/step/reducer.h
  INCLUDED <torch/csrc/autograd/function.h> <memory> <vector> lib/train/flat_parameters.h lib/train/summation.h)
released(lib/train/replayer.h NOW lib/train/step/cuda_graph.h
  INCLUDED <functional> <string> lib/comm/world.h lib/report/log.h lib/train/step_input.h
  DECLARES [[using Replayer = CudaGraphStep;]])
released(lib/train/replica.h NOW lib/train/step/replica.h
  INCLUDED <optional> lib/comm/communicator.h lib/train/global_sums.h lib/train/loss_scale.h lib/train/optimizer.h lib/train/reducer.h lib/train/running_statistics.h lib/train/step_input.h)
released(lib/train/replica_check.h NOW lib/train/health/replica_check.h
  INCLUDED lib/train/job.h)
released(lib/train/run_folder.h NOW lib/train/checkpoint/run_folder.h
  INCLUDED <map> <memory> <mutex> <optional> <string> lib/comm/alarm.h lib/core/claim.h lib/report/log.h lib/report/metrics_log.h lib/train/checkpoint.h lib/train/settings.h)
released(lib/train/running_statistics.h NOW lib/train/step/running_statistics.h
  INCLUDED <memory> <optional> <vector> lib/nn/layers.h lib/nn/script.h)
released(lib/train/schedule.h NOW lib/train/step/schedule.h
  INCLUDED <optional> <string> <vector> lib/core/schema.h)
released(lib/train/script_checkpoint.h NOW lib/train/checkpoint/torch_checkpoint.h
  INCLUDED <torch/nn/module.h> lib/train/checkpoint.h lib/weights/torch_file.h
  DECLARES [[
using Heir = ResumeTarget;
inline Checkpoint adopt_script_checkpoint(const TorchCheckpoint& file, const Heir& heir, const std::string& where) {
  return import_torch_checkpoint(file, heir, where);
}]])
released(lib/train/step_input.h NOW lib/train/step/step_input.h
  INCLUDED <optional> <vector> lib/train/family.h)
released(lib/train/stop_requests.h NOW lib/train/health/stop_requests.h
  INCLUDED <optional> <string> lib/comm/world.h lib/core/clock.h lib/train/settings.h)
released(lib/train/stragglers.h NOW lib/train/health/stragglers.h
  INCLUDED <optional> <span> <string> lib/comm/world.h)
released(lib/train/summation.h NOW lib/train/step/summation.h
  INCLUDED <memory> lib/comm/communicator.h)
released(lib/train/trainer.h NOW lib/train/step/step_runner.h lib/train/compat/trainer.h
  INCLUDED <optional> lib/data/loader.h lib/device/uploader.h lib/report/log.h lib/train/job.h lib/train/replayer.h lib/train/replica.h lib/train/stragglers.h)
released(lib/train/translation.h NOW lib/family/translation.h
  INCLUDED <optional> <set> lib/core/config.h lib/core/files.h)

# Headers whose declarations are where they were.
released(app/command.h INCLUDED <map> <optional> <string> <vector> lib/comm/world.h lib/report/log.h lib/train/family_entry.h)
released(app/configuration.h INCLUDED <string> <vector> app/command.h lib/bench/settings.h)
released(app/run.h INCLUDED lib/train/family_entry.h)
released(app/trained_model.h INCLUDED app/configuration.h lib/train/checkpoint.h lib/train/job.h)
released(data_hdf5/batch_plan.h INCLUDED <cstdint> <vector> data_hdf5/sample_order.h)
released(data_hdf5/chunk_grid.h INCLUDED <functional> data_hdf5/record.h)
released(data_hdf5/container.h INCLUDED data_hdf5/format.h)
released(data_hdf5/folds.h INCLUDED data_hdf5/reader.h)
released(data_hdf5/format.h INCLUDED <cstdint> <span> <string> <vector> data_hdf5/record.h)
released(data_hdf5/library.h INCLUDED <hdf5.h> <mutex> <stdexcept> <string>)
released(data_hdf5/lzf.h)
released(data_hdf5/reader.h INCLUDED <memory> <string> <string_view> data_hdf5/record.h)
released(data_hdf5/record.h INCLUDED <cstdint> <string> <string_view> <vector> lib/core/bytes.h lib/core/json.h)
released(data_hdf5/sample_order.h INCLUDED <cstdint> lib/core/random.h)
released(data_hdf5/shard_reader.h INCLUDED <atomic> <utility> data_hdf5/format.h data_hdf5/reader.h lib/core/recent_cache.h)
released(data_hdf5/user_file.h INCLUDED <memory> data_hdf5/record.h)
released(data_hdf5/writer.h INCLUDED <vector> data_hdf5/format.h)
released(lib/bench/all_ranks.h INCLUDED lib/comm/communicator.h)
released(lib/bench/collective_contract.h INCLUDED <optional> <string> lib/comm/communicator.h)
released(lib/bench/collectives.h INCLUDED lib/bench/settings.h lib/comm/world.h lib/report/log.h)
released(lib/bench/doctor/doctor.h INCLUDED lib/bench/settings.h lib/report/log.h lib/train/job.h)
released(lib/bench/doctor/network.h INCLUDED <cstdint> <map> <string> <vector>)
released(lib/bench/doctor/probes.h INCLUDED lib/comm/world.h)
released(lib/bench/doctor/verdict.h INCLUDED <string> <vector> lib/core/json.h)
released(lib/bench/flop_count.h INCLUDED lib/train/family_entry.h)
released(lib/bench/result_file.h INCLUDED <string> lib/core/json.h lib/train/job.h)
released(lib/bench/self_test.h INCLUDED lib/report/log.h lib/train/job.h)
released(lib/bench/settings.h INCLUDED <cstdint> <optional> lib/core/schema.h)
released(lib/bench/step_profile.h INCLUDED <span> lib/comm/world.h lib/core/timeline.h)
released(lib/bench/system.h INCLUDED lib/comm/world.h)
released(lib/bench/throughput.h INCLUDED <functional> lib/bench/settings.h lib/report/log.h lib/train/job.h)
released(lib/comm/alarm.h INCLUDED <functional> <memory> <string> lib/core/error.h)
released(lib/comm/communicator.h INCLUDED <ATen/core/Tensor.h> <functional> <optional> <string> <vector> lib/core/json.h)
released(lib/comm/device_group.h INCLUDED <memory> <string> <vector> lib/comm/alarm.h lib/comm/communicator.h lib/comm/topology.h lib/device/device.h)
released(lib/comm/mpi_communicator.h INCLUDED <memory> lib/comm/communicator.h)
released(lib/comm/mpi_support.h INCLUDED <mpi.h> <array> <chrono> <string_view> <thread> lib/core/error.h)
released(lib/comm/mpi_transfers.h INCLUDED <span> <vector> lib/comm/mpi_support.h)
released(lib/comm/nccl_communicator.h INCLUDED <memory> lib/comm/alarm.h lib/comm/communicator.h lib/device/device.h)
released(lib/comm/polling.h INCLUDED <functional>)
released(lib/comm/staged_communicator.h INCLUDED <memory> lib/comm/communicator.h lib/device/device.h)
released(lib/comm/stream_watch.h INCLUDED <deque> <functional> <mutex> <optional> <string> <thread> lib/comm/alarm.h lib/comm/communicator.h lib/core/clock.h lib/device/device.h)
released(lib/comm/topology.h INCLUDED <string> <vector>)
released(lib/comm/verdict.h INCLUDED <array> <cstdint> <optional> <span> <string>)
released(lib/comm/watchdog.h INCLUDED <memory> lib/comm/alarm.h lib/comm/topology.h lib/comm/verdict.h)
released(lib/comm/world.h INCLUDED <functional> <memory> lib/comm/alarm.h lib/comm/communicator.h lib/comm/device_group.h lib/comm/topology.h lib/comm/watchdog.h)
released(lib/core/aligned.h INCLUDED <new> <vector>)
released(lib/core/bytes.h INCLUDED <bit> <cstdint> <iterator> <span>)
released(lib/core/clock.h INCLUDED <chrono>)
released(lib/core/config.h INCLUDED <map> <string> <string_view> <vector>)
released(lib/core/error.h INCLUDED <fmt/format.h> <stdexcept> <utility>)
released(lib/core/files.h INCLUDED <cstdint> <filesystem> <span> <string> <string_view> lib/core/bytes.h)
released(lib/core/hash.h INCLUDED <cstdint> <string> <string_view> lib/core/bytes.h)
released(lib/core/json.h INCLUDED <nlohmann/json.hpp> <string> <string_view> lib/core/files.h)
released(lib/core/mapped_file.h INCLUDED lib/core/files.h)
released(lib/core/outcome.h INCLUDED <string_view> lib/core/error.h)
released(lib/core/parallel.h INCLUDED <cstdint> <functional>)
released(lib/core/process.h INCLUDED <cstdint> <optional> <string>)
released(lib/core/pulse.h INCLUDED <cstdint> <optional> lib/core/clock.h)
released(lib/core/random.h INCLUDED <cstdint>)
released(lib/core/recent_cache.h INCLUDED <list> <map> <memory> <mutex>)
released(lib/core/schema.h INCLUDED <cstdint> <deque> <limits> <optional> <string> <variant> <vector> lib/core/config.h lib/core/json.h)
released(lib/core/signals.h INCLUDED <optional> <string>)
released(lib/core/simd_targets.h INCLUDED <hwy/detect_compiler_arch.h>)
released(lib/core/text.h INCLUDED <cstdint> <optional> <string> <string_view> <vector>)
released(lib/core/timeline.h INCLUDED <cstdint> <functional> <vector>)
released(lib/core/vectors-inl.h INCLUDED <hwy/highway.h> <array> <type_traits>)
released(lib/core/version.h)
released(lib/core/worker.h INCLUDED <chrono> <condition_variable> <deque> <functional> <future> <mutex> <thread>)
released(lib/data/bad_items.h INCLUDED lib/comm/world.h lib/data/importer.h)
released(lib/data/batch.h INCLUDED <ATen/core/Tensor.h> <cstdint> <map> <string> <vector>)
released(lib/data/cloud_files.h INCLUDED <ATen/core/Tensor.h> data_hdf5/user_file.h lib/formats/geometry.h)
released(lib/data/hdf5_images.h INCLUDED data_hdf5/user_file.h lib/data/importer.h lib/formats/image.h)
released(lib/data/importer.h INCLUDED <functional> <map> <memory> <optional> <span> <string> <vector> data_hdf5/reader.h lib/report/log.h)
released(lib/data/loader.h INCLUDED <condition_variable> <deque> <functional> <future> <mutex> <optional> <thread> <vector> data_hdf5/batch_plan.h lib/data/batch.h)
released(lib/data/naming.h INCLUDED <optional> <string> <vector> lib/core/files.h lib/core/random.h)
released(lib/data/pack.h INCLUDED <string> lib/comm/world.h lib/data/importer.h)
released(lib/data/pack_cache.h INCLUDED lib/comm/world.h lib/data/importer.h)
released(lib/data/pack_folder.h INCLUDED <string> data_hdf5/format.h)
released(lib/data/staging.h INCLUDED lib/comm/world.h lib/report/log.h)
released(lib/device/arena.h INCLUDED <cstddef> <map> <mutex> <set> <vector>)
released(lib/device/cpu.h)
released(lib/device/device.h INCLUDED <c10/core/Event.h> <c10/core/Stream.h> <memory> <optional> lib/device/gpu.h)
released(lib/device/gpu.h INCLUDED <ATen/core/Tensor.h> <c10/core/Stream.h> <functional> <optional> <string> <vector>)
released(lib/device/precision.h INCLUDED <c10/core/DeviceType.h> <c10/core/ScalarType.h> <optional> <string_view>)
released(lib/device/readback.h INCLUDED <deque> <optional> lib/device/device.h)
released(lib/device/uploader.h INCLUDED <array> <span> lib/device/device.h)
released(lib/families/classification/entry.h INCLUDED lib/train/family_entry.h)
released(lib/families/classification/family.h INCLUDED lib/families/classification/records.h lib/families/classification/settings.h lib/train/family.h)
released(lib/families/classification/import/devkit.h INCLUDED lib/families/classification/records.h)
released(lib/families/classification/import/generated.h INCLUDED <memory> <optional> lib/core/random.h lib/core/schema.h lib/data/importer.h)
released(lib/families/classification/import/image_files.h INCLUDED <memory> <string> <vector> lib/data/importer.h lib/families/classification/records.h)
released(lib/families/classification/import/importers.h INCLUDED lib/data/importer.h)
released(lib/families/classification/import/naming.h INCLUDED <optional> <string> lib/data/importer.h lib/data/naming.h lib/families/classification/records.h)
released(lib/families/classification/models/classifier.h INCLUDED <memory> <optional> <string> <vector> lib/core/schema.h lib/nn/layers.h lib/nn/script.h lib/weights/named_tensors.h)
released(lib/families/classification/models/inception.h INCLUDED lib/families/classification/models/classifier.h)
released(lib/families/classification/models/resnet.h INCLUDED lib/families/classification/models/classifier.h)
released(lib/families/classification/records.h INCLUDED <cstdint> <string> <vector> data_hdf5/record.h)
released(lib/families/classification/reference.h INCLUDED lib/train/translation.h)
released(lib/families/classification/settings.h INCLUDED <string> <vector> lib/families/classification/import/generated.h lib/families/classification/models/resnet.h lib/families/classification/transforms.h)
released(lib/families/classification/transforms.h INCLUDED <optional> <string> <vector> data_hdf5/record.h lib/core/random.h lib/core/schema.h lib/imaging/resample.h)
released(lib/families/forecasting/entry.h INCLUDED lib/train/family_entry.h)
released(lib/families/forecasting/family.h INCLUDED lib/core/recent_cache.h lib/families/forecasting/import/sources.h lib/families/forecasting/settings.h)
released(lib/families/forecasting/geometry.h INCLUDED <algorithm> <cmath> <span>)
released(lib/families/forecasting/import/generated.h INCLUDED lib/core/schema.h lib/data/importer.h)
released(lib/families/forecasting/import/sources.h INCLUDED <mutex> lib/families/forecasting/scene.h)
released(lib/families/forecasting/lane_graph.h INCLUDED <array> lib/families/forecasting/lane_map.h)
released(lib/families/forecasting/lane_map.h INCLUDED <cstdint> <map> <vector> lib/families/forecasting/geometry.h)
released(lib/families/forecasting/metrics.h INCLUDED lib/families/forecasting/models/forecaster.h)
released(lib/families/forecasting/models/actor_net.h INCLUDED lib/families/forecasting/models/parts.h)
released(lib/families/forecasting/models/forecaster.h INCLUDED lib/core/schema.h lib/families/forecasting/ragged.h lib/families/forecasting/scene.h lib/nn/layers.h lib/train/family.h)
released(lib/families/forecasting/models/lanegcn.h INCLUDED lib/families/forecasting/models/actor_net.h lib/families/forecasting/models/forecaster.h)
released(lib/families/forecasting/models/parts.h INCLUDED lib/nn/blocks.h lib/nn/rows.h)
released(lib/families/forecasting/models/polylines.h INCLUDED lib/families/forecasting/models/forecaster.h lib/families/forecasting/models/parts.h lib/ops/row_program.h lib/ops/segments.h)
released(lib/families/forecasting/picture.h INCLUDED lib/families/forecasting/scene.h lib/formats/image.h)
released(lib/families/forecasting/ragged.h INCLUDED lib/data/batch.h lib/families/forecasting/geometry.h)
released(lib/families/forecasting/reference.h INCLUDED lib/train/translation.h)
released(lib/families/forecasting/scene.h INCLUDED lib/data/importer.h lib/families/forecasting/lane_graph.h)
released(lib/families/forecasting/settings.h INCLUDED lib/families/forecasting/import/generated.h lib/families/forecasting/models/forecaster.h)
released(lib/families/points/entry.h INCLUDED lib/train/family_entry.h)
released(lib/families/points/family.h INCLUDED lib/families/points/loss.h lib/families/points/records.h lib/families/points/settings.h)
released(lib/families/points/import/generated.h INCLUDED lib/core/random.h lib/core/schema.h lib/data/importer.h)
released(lib/families/points/import/sources.h INCLUDED lib/families/points/records.h)
released(lib/families/points/import/surface_sampler.h INCLUDED lib/core/random.h lib/families/points/records.h)
released(lib/families/points/loss.h INCLUDED lib/families/points/models/upsampler.h lib/ops/chamfer.h lib/train/family.h)
released(lib/families/points/metrics.h INCLUDED lib/core/schema.h lib/train/family.h)
released(lib/families/points/models/attention.h INCLUDED lib/nn/pointwise.h)
released(lib/families/points/models/encoder.h INCLUDED lib/families/points/models/attention.h)
released(lib/families/points/models/surface.h INCLUDED <ATen/core/Tensor.h>)
released(lib/families/points/models/upsampler.h INCLUDED lib/core/schema.h lib/families/points/models/encoder.h)
released(lib/families/points/patches.h INCLUDED lib/formats/geometry.h)
released(lib/families/points/records.h INCLUDED <ATen/core/Tensor.h> lib/data/importer.h lib/formats/geometry.h)
released(lib/families/points/settings.h INCLUDED lib/families/points/import/generated.h lib/families/points/metrics.h lib/families/points/models/upsampler.h lib/families/points/transforms.h)
released(lib/families/points/transforms.h INCLUDED <ATen/core/Tensor.h> data_hdf5/batch_plan.h data_hdf5/reader.h lib/core/schema.h)
released(lib/families/segmentation/entry.h INCLUDED lib/train/family_entry.h)
released(lib/families/segmentation/family.h INCLUDED lib/families/segmentation/loss.h lib/families/segmentation/records.h lib/imaging/tiling.h)
released(lib/families/segmentation/import/class_table.h INCLUDED <map> <string> lib/families/segmentation/records.h)
released(lib/families/segmentation/import/generated.h INCLUDED <optional> lib/core/random.h lib/core/schema.h lib/data/importer.h)
released(lib/families/segmentation/import/pairs.h INCLUDED <map> <string> <vector> lib/families/segmentation/import/class_table.h)
released(lib/families/segmentation/loss.h INCLUDED lib/families/segmentation/settings.h lib/train/family.h)
released(lib/families/segmentation/metrics.h INCLUDED <ATen/core/Tensor.h> <string> lib/core/json.h)
released(lib/families/segmentation/models/deep_branch.h INCLUDED lib/families/segmentation/models/parts.h)
released(lib/families/segmentation/models/isdnet.h INCLUDED <vector> lib/families/segmentation/models/segmenter.h)
released(lib/families/segmentation/models/parts.h INCLUDED <ATen/ATen.h> lib/nn/blocks.h lib/nn/dropout.h)
released(lib/families/segmentation/models/segmenter.h INCLUDED <optional> <string> lib/core/schema.h lib/nn/layers.h lib/nn/script.h)
released(lib/families/segmentation/models/shallow_branch.h INCLUDED <optional> lib/families/segmentation/models/parts.h)
released(lib/families/segmentation/records.h INCLUDED <string> <vector> data_hdf5/record.h lib/data/importer.h lib/formats/raster.h lib/ops/upsampled_loss.h)
released(lib/families/segmentation/settings.h INCLUDED <optional> <string> <vector> lib/families/segmentation/import/generated.h lib/families/segmentation/models/isdnet.h lib/families/segmentation/transforms.h)
released(lib/families/segmentation/transforms.h INCLUDED <array> <vector> data_hdf5/reader.h lib/core/random.h lib/core/schema.h lib/formats/image.h)
released(lib/families/volume/arrays.h INCLUDED <ATen/core/Tensor.h> <span> data_hdf5/record.h lib/imaging/volume.h)
released(lib/families/volume/entry.h INCLUDED lib/train/family_entry.h)
released(lib/families/volume/family.h INCLUDED lib/families/volume/models/unet.h lib/families/volume/settings.h)
released(lib/families/volume/import/cases.h INCLUDED lib/data/importer.h lib/families/volume/records.h)
released(lib/families/volume/import/fingerprint.h INCLUDED <span> lib/families/volume/scan.h)
released(lib/families/volume/import/generated.h INCLUDED lib/core/schema.h lib/data/importer.h)
released(lib/families/volume/inference.h INCLUDED lib/families/volume/models/unet.h lib/families/volume/preprocess.h lib/families/volume/targets.h)
released(lib/families/volume/loss.h INCLUDED lib/families/volume/models/topology.h lib/families/volume/targets.h lib/train/family.h)
released(lib/families/volume/metrics.h INCLUDED lib/families/volume/targets.h lib/train/family.h)
released(lib/families/volume/models/network.h INCLUDED <vector> lib/nn/layers.h lib/nn/script.h)
released(lib/families/volume/models/topology.h INCLUDED <algorithm> lib/imaging/volume.h)
released(lib/families/volume/models/unet.h INCLUDED lib/families/volume/models/network.h lib/families/volume/models/topology.h lib/nn/pointwise.h)
released(lib/families/volume/plan.h INCLUDED <string> <vector> lib/core/json.h lib/imaging/volume.h)
released(lib/families/volume/preprocess.h INCLUDED lib/families/volume/arrays.h lib/families/volume/scan.h)
released(lib/families/volume/records.h INCLUDED data_hdf5/reader.h lib/core/random.h lib/families/volume/preprocess.h)
released(lib/families/volume/scan.h INCLUDED <ATen/core/Tensor.h> lib/families/volume/plan.h lib/formats/nifti.h)
released(lib/families/volume/settings.h INCLUDED lib/families/volume/import/generated.h lib/families/volume/loss.h lib/families/volume/transforms.h lib/nn/script.h)
released(lib/families/volume/targets.h INCLUDED <ATen/core/Tensor.h> <functional> lib/core/schema.h lib/families/volume/plan.h)
released(lib/families/volume/transforms.h INCLUDED data_hdf5/batch_plan.h lib/core/schema.h lib/families/volume/records.h)
released(lib/formats/codecs.h INCLUDED lib/formats/raster.h)
released(lib/formats/csv.h INCLUDED lib/formats/line_reader.h)
released(lib/formats/geometry.h INCLUDED <array> <vector> lib/core/files.h)
released(lib/formats/geometry_codecs.h INCLUDED <optional> lib/core/error.h lib/formats/geometry.h lib/formats/line_reader.h lib/formats/number_type.h)
released(lib/formats/idx.h INCLUDED <cstdint> <vector> lib/core/files.h)
released(lib/formats/image.h INCLUDED <cstdint> <vector> lib/core/bytes.h)
released(lib/formats/input_stream.h INCLUDED <span> lib/core/files.h)
released(lib/formats/jpeg_huffman.h INCLUDED <array> <cstdint> <cstdio> <memory> <vector> <jpeglib.h>)
released(lib/formats/line_reader.h INCLUDED <string> <string_view> <vector> lib/formats/input_stream.h)
released(lib/formats/lzf.h INCLUDED <optional> <vector> lib/core/bytes.h)
released(lib/formats/matlab.h INCLUDED <map> <string> <string_view> <vector>)
released(lib/formats/nifti.h INCLUDED <array> <vector> lib/core/files.h lib/formats/input_stream.h lib/formats/number_type.h)
released(lib/formats/number_type.h INCLUDED <bit> <cmath> <cstdint>)
released(lib/formats/parquet.h INCLUDED <map> <string> <vector> lib/core/files.h)
released(lib/formats/raster.h INCLUDED <array> <memory> <optional> <string_view> <vector> lib/core/files.h lib/formats/image.h)
released(lib/formats/tar.h INCLUDED <functional> <string> <vector> lib/core/files.h)
released(lib/formats/tiff_file.h INCLUDED <tiffio.h> <string> lib/formats/raster.h)
released(lib/imaging/canvas.h INCLUDED lib/formats/raster.h)
released(lib/imaging/cloud_picture.h INCLUDED lib/formats/geometry.h lib/formats/image.h)
released(lib/imaging/colour.h INCLUDED <span> lib/formats/image.h)
released(lib/imaging/photometric.h INCLUDED lib/formats/image.h)
released(lib/imaging/pixels-inl.h INCLUDED lib/core/vectors-inl.h)
released(lib/imaging/resample.h INCLUDED lib/formats/image.h)
released(lib/imaging/resample_simd.h INCLUDED <cstddef> <cstdint>)
released(lib/imaging/slice_picture.h INCLUDED lib/formats/image.h lib/imaging/volume.h)
released(lib/imaging/tiling.h INCLUDED <vector>)
released(lib/imaging/volume.h INCLUDED <array> <cstdint> <optional> <vector>)
released(lib/imaging/volume_simd.h INCLUDED lib/imaging/volume.h)
released(lib/imaging/warp.h INCLUDED lib/formats/image.h)
released(lib/nn/blocks.h INCLUDED <optional> <string> <vector> lib/nn/layers.h)
released(lib/nn/dropout.h INCLUDED lib/nn/layers.h)
released(lib/nn/layers.h INCLUDED <torch/nn/module.h> <memory> lib/ops/batch_norm.h lib/ops/convolution.h)
released(lib/nn/pointwise.h INCLUDED lib/nn/layers.h lib/ops/dense.h)
released(lib/nn/rows.h INCLUDED <ATen/Context.h> lib/nn/layers.h lib/ops/edge_products.h)
released(lib/nn/script.h INCLUDED <torch/nn/module.h> <memory> <string> <vector> lib/core/schema.h)
released(lib/ops/batch_norm.h INCLUDED <ATen/core/Tensor.h> <functional> <memory>)
released(lib/ops/chamfer.h INCLUDED <ATen/core/Tensor.h>)
released(lib/ops/constant.h INCLUDED <ATen/core/Tensor.h> <vector>)
released(lib/ops/convolution.h INCLUDED <ATen/core/Tensor.h> <vector>)
released(lib/ops/dense.h INCLUDED <ATen/core/Tensor.h> <vector>)
released(lib/ops/edge_products.h INCLUDED <ATen/core/Tensor.h> <memory> <vector>)
released(lib/ops/gradient_places.h INCLUDED <ATen/core/Tensor.h>)
released(lib/ops/grouping.h INCLUDED <ATen/core/Tensor.h>)
released(lib/ops/pixels.h INCLUDED <ATen/core/Tensor.h> <span>)
released(lib/ops/point_search.h INCLUDED <ATen/core/Tensor.h>)
released(lib/ops/row_norm.h INCLUDED <ATen/core/Tensor.h>)
released(lib/ops/row_program.h INCLUDED <ATen/core/Tensor.h> <optional> <vector>)
released(lib/ops/segments.h INCLUDED <ATen/core/Tensor.h>)
released(lib/ops/tuning.h INCLUDED <ATen/core/Tensor.h>)
released(lib/ops/upsampled_loss.h INCLUDED <ATen/core/Tensor.h>)
released(lib/report/chart.h INCLUDED <string> <string_view> <vector>)
released(lib/report/event_writer.h INCLUDED <cstdint> <string> lib/core/files.h)
released(lib/report/log.h INCLUDED <fmt/format.h> <optional> <string> <string_view> lib/core/files.h)
released(lib/report/metrics_log.h INCLUDED lib/core/json.h lib/report/event_writer.h)
released(lib/report/page.h INCLUDED lib/report/run_record.h lib/report/scaling.h)
released(lib/report/progress.h INCLUDED <cstdint> <string> lib/core/clock.h lib/report/log.h)
released(lib/report/run_record.h INCLUDED <string> <vector> lib/core/config.h lib/core/json.h)
released(lib/report/scaling.h INCLUDED lib/core/json.h lib/report/chart.h)
released(lib/report/terminal.h)
released(lib/train/run.h INCLUDED lib/report/log.h lib/train/job.h)
released(lib/train/settings.h INCLUDED <cstdint> <map> <optional> <string> lib/comm/device_group.h lib/comm/verdict.h lib/core/schema.h)
released(lib/train/splits.h INCLUDED <memory> <string> data_hdf5/reader.h lib/report/log.h lib/train/job.h)
released(lib/train/training_log.h INCLUDED lib/report/progress.h lib/train/run_folder.h lib/train/trainer.h)
released(lib/train/validation.h INCLUDED lib/report/log.h lib/train/job.h)
released(lib/weights/named_tensors.h INCLUDED <ATen/core/Tensor.h> <cstdint> <map> <string> lib/core/bytes.h)
released(lib/weights/pickle.h INCLUDED <cstdint> <deque> <string> <string_view> <vector>)
released(lib/weights/pretrained.h INCLUDED <string> lib/core/files.h lib/weights/named_tensors.h)
released(lib/weights/safetensors.h INCLUDED <map> <string> lib/core/files.h lib/weights/named_tensors.h)
released(lib/weights/torch_file.h INCLUDED <string> lib/core/files.h lib/weights/named_tensors.h)
