#include "lib/families/volume/family.h"

#include <ATen/ATen.h>

#include "lib/core/long_work.h"
#include "lib/core/notices.h"
#include "lib/families/volume/import/cases.h"
#include "lib/families/volume/inference.h"
#include "lib/families/volume/metrics.h"
#include "lib/families/volume/models/segmamba.h"
#include "lib/family/averages.h"
#include "lib/family/pretrained_file.h"
#include "lib/family/score_details.h"
#include "lib/family/user_model.h"

namespace lockstep::volume {
namespace {

std::string key_of(const char* name, int64_t sample) { return fmt::format("{} {}", name, sample); }

Patch stack(std::span<const Volume::Sample> samples) {
  std::vector<at::Tensor> images;
  std::vector<at::Tensor> labels;
  for (const Volume::Sample& sample : samples) {
    for (const Patch& patch : sample.patches) {
      images.push_back(patch.image);
      labels.push_back(patch.labels);
    }
  }
  return {at::stack(images), at::stack(labels)};
}

/// Weights that were trained on another input still run, but predict badly.
void compare_with_published_input(const Plan& plan) {
  std::vector<std::string> names(plan.channels.size());
  std::ranges::transform(plan.channels, names.begin(), &Channel::name);
  const std::vector<std::string> published{"T2", "FLAIR", "T1", "T1ce"};
  if (!std::ranges::is_permutation(names, published) || (names == published && !plan.masked && !plan.is_in_ras)) return;
  note_warning("input of segmamba", "data.path",
               "SegMamba's published weights and scores are for another input; to get it, pack with --channels "
               "T2,FLAIR,T1,T1ce --z-score box --orientation stored");
}

}  // namespace

std::vector<Importer> Volume::importers() { return with_review(review(), {decathlon_importer(), brats_importer()}); }

std::unique_ptr<Items> Volume::generate(const Settings& settings, const std::string& split) {
  return generate_blobs(settings.generated, settings.transforms.patch, split);
}

Volume::Volume(Settings& settings, const Description& training_data)
    : plan_(Plan::from_json(training_data.attributes)),
      targets_(settings.targets, plan_.labels),
      topology_(settings.resolve(plan_, targets_.outputs())),
      settings_(settings),
      loss_(settings.loss, topology_, targets_),
      scored_(settings.scored_regions.empty()
                  ? targets_
                  : Targets::for_scoring(settings.scored_regions, plan_.labels, "validate.regions")) {}

void Volume::check(const Reader& reader) const {
  if (settings_.arch == kSegMamba) compare_with_published_input(plan_);
  const Json found =
      with_context(reader.name(), [&] { return Plan::from_json(reader.description().attributes).to_json(); });
  const Json expected = plan_.to_json();
  for (const char* key : {"channels", "label_values", "masked", "axes", "spacing"}) {
    if (found[key] != expected[key]) {
      bad_input(
          "{} was prepared with the {} {}, but the training data with {}; use trainer pack with --split to add it to "
          "the training data set",
          reader.name(), key, to_text(found[key]), to_text(expected[key]));
    }
  }
  if (found.contains("orientation") != plan_.is_in_ras) {
    note_warning(
        "orientation of a split", reader.name(),
        "only one of this split and the training data was turned to RAS when it was packed, so they agree only if all "
        "scans were stored as RAS; use trainer pack with --split to add it to the training data set");
  }
}

std::shared_ptr<Network> Volume::make_model() const {
  if (is_user_model(settings_.arch))
    return std::make_shared<ScriptedNetwork>(settings_.arch, settings_.script, targets_.outputs());
  if (settings_.arch == kSegMamba) {
    return make_segmamba({std::ssize(plan_.channels), targets_.outputs(), settings_.widths.first, settings_.depths,
                          settings_.recomputes});
  }
  return std::make_shared<UNet>(
      UNetOptions{topology_, std::ssize(plan_.channels), targets_.outputs(), settings_.widths, loss_.heads()});
}

std::vector<std::string> Volume::load_pretrained(Model& model) const {
  if (settings_.pretrained.empty()) return {};
  if (const UserModel* user = model.user_model())
    return {load_pretrained_file(model, user->pretrained_file(settings_.pretrained))};
  return {load_pretrained_file(model,
                               {.path = settings_.pretrained, .heads = {{"decoder.seg_layers."}, {"out.conv.conv."}}})};
}

// The counts are the patches' overlaps, and then the whole cases' pairs of labels. A row has the case's loss, whether
// it was scored whole, and then those scores.
ScoreLayout Volume::score_layout() const {
  const int64_t labels = std::ssize(plan_.labels.values);
  ScoreLayout layout{
      2 * scored_.scored() + labels * labels, 2 + 2 * scored_.scored(), {{"dice"}, {"hd95", false}, {"loss", false}}};
  layout.has_large_samples = true;
  if (settings_.quick_patches > 0) layout.rankings = {{"patch_dice"}, {"loss", false}};
  return layout;
}

Volume::Sample Volume::load(const Reader& reader, const Draw& draw) const {
  const auto stored = reader.open(draw.index);
  if (draw.purpose == Purpose::train) return {{settings_.transforms.for_training(*stored, draw, plan_)}};
  Sample sample{.name = stored->read("name")};
  for (int64_t i = 0; i < settings_.quick_patches; ++i)
    sample.patches.push_back(settings_.transforms.for_validation(*stored, make_key(draw.key, i)));
  if (!draw.interim || sample.patches.empty()) sample.whole = read_whole(*stored);
  return sample;
}

Batch Volume::collate(std::span<const Sample> samples) const {
  if (!samples.front().name) {
    const auto [images, labels] = stack(samples);
    return {{{"images", images}, {"labels", labels}}, loss_.count(labels)};
  }
  Batch batch;
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    const auto put = [&](const char* name, const at::Tensor& values) { batch.tensors[key_of(name, i)] = values; };
    put("name", to_tensor(samples[i].name.value()));
    if (!samples[i].patches.empty()) {
      const auto [images, labels] = stack(samples.subspan(i, 1));
      put("patches", images);
      put("patch labels", labels);
    }
    if (const auto& whole = samples[i].whole) {
      put("image", whole->image);
      put("labels", whole->labels.clamp_min(0));
      put("truth", whole->truth);
      put("corner", at::tensor(whole->crop.corner));
      put("size", at::tensor(whole->crop.size));
      put("spacing", at::tensor(whole->spacing));
    }
  }
  return batch;
}

LossLayout Volume::loss_layout() const {
  return has_user_loss(settings_.arch, settings_.script) ? user_loss_layout() : loss_.layout();
}

Sums Volume::measure(Model& model, const Batch& batch) const {
  const UserModel* const user = model.user_model();
  if (user == nullptr || !user->has_loss())
    return loss_.measure(model.forward_with(batch["images"], loss_.heads(), batch.keys), batch["labels"]);
  const at::Tensor images = batch["images"].to(model.options());
  const at::Tensor masks = targets_.encode(batch["labels"], images.scalar_type());
  if (targets_.are_regions()) return {{"loss", user->loss_of_masks(images, batch.keys, masks.transpose(0, 1)).sum}};
  // The labels are the values in the user's files, which need not count the classes.
  const at::Tensor classes = std::get<1>(masks.max(0)).masked_fill_(batch["labels"] == kIgnored, UserModel::kIgnored);
  return {{"loss", user->loss(images, batch.keys, classes).sum}};
}

Terms Volume::loss(const Sums& sums, const Counts& counts) const {
  return sums.contains("loss") ? means_over_samples(sums, counts) : loss_.normalise(sums, counts);
}

SlidingWindow Volume::sliding_window() const {
  return {topology_.patch, targets_.outputs(), settings_.mirror_windows, std::ldexp(settings_.memory_gib, 30)};
}

MetricTotals Volume::score(Model& model, const Batch& batch) const { return score_ensemble({{&model}}, batch); }

MetricTotals Volume::score_ensemble(const Ensemble<Model>& models, const Batch& batch) const {
  const ScoreLayout layout = score_layout();
  MetricTotals totals{at::zeros({layout.counts}, at::kLong), at::zeros({batch.samples, layout.columns}, at::kDouble)};
  const int64_t overlaps = 2 * scored_.scored();
  for (int64_t i = 0; i < batch.samples; ++i) {
    const PartOfLongWork part(i, batch.samples);
    const auto get = [&](const char* name) { return batch[key_of(name, i)]; };
    const at::Tensor row = totals.rows[i];
    totals.names.push_back(to_array(get("name").cpu()).text());
    for (int64_t patch = 0; patch < settings_.quick_patches; ++patch) {
      report_long_work(0);
      const at::Tensor labels = get("patch labels").narrow(0, patch, 1);
      const auto run = [&](const Model* model) { return model->forward(get("patches").narrow(0, patch, 1), 1)[0]; };
      at::Tensor logits = run(models.front());
      for (size_t k = 1; k < models.size(); ++k) logits = logits.lerp(run(models[k]), 1 / static_cast<double>(k + 1));
      const at::Tensor predicted = targets_.decode([&](int64_t output) { return logits[output]; });
      totals.counts.narrow(0, 0, overlaps).add_(count_overlaps(predicted.cpu(), labels.cpu(), scored_).flatten());
      row[0].add_(loss_.of_finest(logits, labels).cpu() / settings_.quick_patches);
    }
    if (!batch.tensors.contains(key_of("image", i))) continue;

    const at::Tensor truth = get("truth").cpu();
    const VoxelBox crop{triple<int64_t>(get("corner").cpu()), triple<int64_t>(get("size").cpu())};
    const at::Tensor predicted = at::zeros_like(truth);
    Loss::Partial loss;
    slide_window_in_blocks(models, get("image"), sliding_window(), [&](const LogitBlock& block) {
      if (settings_.quick_patches == 0)
        loss_.add_finest(block.own_logits().unsqueeze(1), part_of(get("labels"), block.own).unsqueeze(0), loss);
      label_block(resample_block(block, extent_of(get("image")), crop.size), targets_, crop, predicted);
    });
    if (settings_.quick_patches == 0) row[0] = Loss::of_finest(loss).cpu();
    row[1] = 1;
    row.slice(0, 2) = score_case(predicted, truth, scored_, triple<double>(get("spacing").cpu())).flatten();
    totals.counts.slice(0, overlaps).add_(count_label_pairs(predicted, truth, plan_.labels.values).flatten());
  }
  return totals;
}

Json Volume::summarise(const MetricTotals& totals) const {
  const at::Tensor losses = totals.rows.select(1, 0);
  const int64_t overlaps = 2 * scored_.scored();
  Json scores = {{"loss", losses.mean().item<double>()}, {"class_names", scored_.scored_names()}};
  if (settings_.quick_patches > 0) scores.update(summarise_patches(totals.counts.narrow(0, 0, overlaps).view({2, -1})));
  Json details = {{"worst", list_worst(losses, {"loss", false})}};
  if (totals.rows[0][1].item<bool>()) {
    const at::Tensor of_cases = totals.rows.slice(1, 2).unflatten(1, {2, -1});
    scores.update(summarise_cases(of_cases, totals.names));
    details = describe_cases(of_cases, totals.counts.slice(0, overlaps).view({std::ssize(plan_.labels.values), -1}),
                             scored_, plan_.labels);
  }
  details["standard_error"]["loss"] = standard_error(losses);
  scores[kScoreDetails] = details;
  return scores;
}

}  // namespace lockstep::volume
