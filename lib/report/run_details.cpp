#include "lib/report/run_details.h"

#include <fmt/format.h>

#include <numeric>

#include "lib/report/html.h"
#include "lib/report/score_text.h"

namespace lockstep {
namespace {

using html::cell, html::Row;

std::string titled(const char* title, const std::string& body) {
  return body.empty() ? "" : fmt::format(R"(<div class="side"><h4>{}</h4>{}</div>)", title, body);
}

std::string class_table(const Json& scores, const Json& names) {
  if (!scores.contains("class_f1")) return "";
  const auto share = [](const Json& value) { return value.is_number() ? html::bar(cell(value), value) : cell({}); };
  std::vector<Row> rows{{"class", "precision", "recall", "F1", "count", "predicted"}};
  for (size_t i = 0; i < scores["class_f1"].size(); ++i) {
    rows.push_back({escape_markup(class_name(names, i)), share(scores.at("class_precision").at(i)),
                    share(scores.at("class_recall").at(i)), share(scores["class_f1"][i]),
                    cell(scores.at("class_count").at(i)), cell(scores.at("class_predicted").at(i))});
  }
  rows.push_back({"(mean)", cell(scores.at("macro_precision")), cell(scores.at("macro_recall")),
                  cell(scores.at("macro_f1")), "", ""});
  return html::table(rows);
}

/// A cell's colour shows its share of its row.
std::string confusion_matrix(const Json& matrix, const Json& names) {
  std::vector<Row> rows{{"label ↓ predicted →"}};
  for (size_t label = 0; label < matrix.size(); ++label) {
    const std::vector<double> counts = matrix[label];
    const double total = std::max(1.0, std::reduce(counts.begin(), counts.end()));
    rows[0].push_back(escape_markup(class_name(names, label)));
    Row row{rows[0].back()};
    for (size_t predicted = 0; predicted < counts.size(); ++predicted) {
      row.push_back(counts[predicted] == 0
                        ? "·"
                        : fmt::format(R"html(<span style="background: rgba({}, {:.2f})">{}</span>)html",
                                      predicted == label ? "0, 114, 178" : "213, 94, 0",
                                      0.6 * std::sqrt(counts[predicted] / total), cell(matrix[label][predicted])));
    }
    rows.push_back(row);
  }
  return html::table(rows, "matrix");
}

std::string confusions(const Json& scores, const Json& class_names) {
  constexpr size_t kMostClassesInMatrix = 40;
  constexpr size_t kMostMistakes = 20;
  const Json names = scores.value("confusion_names", class_names);
  if (scores.contains("confusion") && scores["confusion"].size() <= kMostClassesInMatrix)
    return titled("Confusion matrix", confusion_matrix(scores["confusion"], names));
  std::vector<Row> rows{{"label", "predicted", "count"}};
  for (const Json& mistake : scores.value("commonest_mistakes", Json::array())) {
    if (rows.size() > kMostMistakes) break;
    rows.push_back({escape_markup(class_name(names, mistake.at("class"))),
                    escape_markup(class_name(names, mistake.at("predicted"))), cell(mistake.at("count"))});
  }
  return titled("Commonest confusions", html::table(rows, "text"));
}

std::string worst_samples(const Json& scores, const Json& names) {
  std::vector<Row> rows{{"sample"}};
  for (const Json& sample : scores.value("worst", Json::array())) {
    Row row{cell(sample.value("name", Json()))};
    for (const auto& [key, value] : sample.items()) {
      if (key == "index" || key == "name") continue;
      if (rows.size() == 1) rows[0].push_back(escape_markup(key == "class" ? "label" : key));
      row.push_back(key == "class" || key == "predicted" ? escape_markup(class_name(names, value)) : cell(value));
    }
    rows.push_back(row);
  }
  return html::table(rows, "text");
}

}  // namespace

std::string run_details(const std::vector<RunRecord>& runs) {
  std::string markup;
  for (const RunRecord& run : runs) {
    const Json& scores = run.shown_scores();
    const Json names = run.class_names();
    const std::string pictures = run.why_no_pictures.empty()
                                     ? html::figures(run.pictures)
                                     : fmt::format("<p>No pictures: {}</p>\n", escape_markup(run.why_no_pictures));
    const std::string body =
        titled("Precision and recall", class_table(scores, names)) + confusions(scores, names) +
        titled(scores.contains("worst") ? "Worst samples" : "First samples", pictures + worst_samples(scores, names));
    if (body.empty()) continue;
    markup += fmt::format(
        "<details{}><summary><strong>{}</strong>, {}</summary>\n{}</details>\n", markup.empty() ? " open" : "",
        escape_markup(run.name),
        run.best.empty() ? "latest checkpoint" : "best checkpoint, after step " + cell(run.best.value("step", Json())),
        body);
  }
  return markup;
}

}  // namespace lockstep
