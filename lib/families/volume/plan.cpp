#include "lib/families/volume/plan.h"

#include <map>

#include "lib/core/error.h"
#include "lib/core/text.h"

namespace lockstep::volume {

Channel::Scheme Channel::scheme() const {
  static const std::map<std::string, Scheme> kNamed{{"ct", Scheme::ct},
                                                    {"nonorm", Scheme::none},
                                                    {"rescale_to_0_1", Scheme::unit_range},
                                                    {"rgb_to_0_1", Scheme::rgb}};
  const auto named = kNamed.find(to_lower(trim(name)));
  return named != kNamed.end() ? named->second : Scheme::z_score;
}

Json Plan::to_json() const {
  Json listed = Json::array();
  for (const Channel& channel : channels) {
    listed.push_back({{"name", channel.name}});
    if (channel.scheme() == Channel::Scheme::ct)
      listed.back().update(
          {{"low", channel.low}, {"high", channel.high}, {"mean", channel.mean}, {"std", channel.deviation}});
  }
  Json json = {{"channels", listed},
               {"label_values", labels.values},
               {"label_names", labels.names},
               {"ignore_label", labels.ignored},
               {"regions", labels.regions},
               {"region_order", labels.region_order},
               {"masked", masked},
               {"axes", axes},
               {"spacing", spacing},
               {"patch", patch},
               {"batch", batch}};
  if (is_in_ras) json["orientation"] = "RAS";
  return json;
}

Plan Plan::from_json(const Json& attributes) try {
  Plan plan{{},
            {attributes.at("label_values"), attributes.at("label_names"), attributes.at("ignore_label"),
             attributes.at("regions"), attributes.at("region_order")},
            attributes.at("masked"),
            attributes.at("axes"),
            attributes.at("spacing"),
            attributes.at("patch"),
            attributes.at("batch"),
            attributes.contains("orientation")};
  for (const Json& channel : attributes.at("channels")) {
    plan.channels.push_back({channel.at("name"), channel.value("low", 0.0), channel.value("high", 0.0),
                             channel.value("mean", 0.0), channel.value("std", 1.0)});
  }
  return plan;
} catch (const Json::exception& error) {
  bad_input("the data's attributes do not describe volumes; pack it with trainer pack decathlon or brats ({})",
            error.what());
}

}  // namespace lockstep::volume
