# The headers for programs that define a family or embed training. docs/api.md lists the same ones. Later releases must
# keep whatever these headers declare, so add one only on purpose.
set(LOCKSTEP_PUBLIC_HEADERS
  # Writing a family
  app/run.h
  lib/family/family.h
  lib/family/make_entry.h
  lib/family/entry.h
  lib/family/model.h
  lib/family/model_state.h
  lib/family/finite_prediction.h
  lib/family/predictor.h
  lib/family/file_scorer.h
  lib/family/score_details.h
  lib/core/long_work.h
  lib/data/batch.h
  lib/data/importer.h
  data_hdf5/reader.h
  data_hdf5/record.h
  data_hdf5/batch_plan.h
  # Building a model
  lib/nn/layers.h
  lib/nn/blocks.h
  lib/nn/dropout.h
  lib/nn/pointwise.h
  lib/nn/rows.h
  lib/family/user_model.h
  lib/ops/constant.h
  lib/family/class_loss.h
  lib/family/pretrained_file.h
  lib/weights/pretrained.h
  lib/weights/named_tensors.h
  # Reading and augmenting input
  lib/formats/csv.h
  lib/formats/image.h
  lib/formats/raster.h
  lib/formats/nifti.h
  lib/formats/geometry.h
  lib/imaging/resample.h
  lib/imaging/colour.h
  # Embedding training in a program
  lib/comm/world.h
  lib/train/run_settings.h
  lib/train/run.h
  lib/train/startup.h
  lib/train/step/step_runner.h
  lib/train/step/step.h
  lib/report/log.h
  lib/families/classification/entry.h
  lib/families/segmentation/entry.h
  lib/families/points/entry.h
  lib/families/volume/entry.h
  lib/families/forecasting/entry.h
  lib/families/fields/entry.h
  # Utilities
  lib/core/config.h
  lib/core/schema.h
  lib/core/error.h
  lib/core/random.h
  lib/core/files.h
  lib/core/hash.h
  lib/core/json.h
)
