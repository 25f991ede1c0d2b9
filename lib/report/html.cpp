#include "lib/report/html.h"

#include <fmt/ranges.h>

#include "lib/core/text.h"

namespace lockstep::html {
namespace {

constexpr const char* kStyle = R"(
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.45 sans-serif; color: #222; background: white; max-width: 1480px; margin: 2em auto; padding: 0 1em }
h2 { border-bottom: 1px solid #ccc; margin-top: 1.6em }
.wide { overflow: auto; max-height: 40em; margin-bottom: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid #eee; white-space: pre }
th:first-child, td:first-child { text-align: left }
.bar { display: block; min-width: 7em; background: linear-gradient(to right, #cfe4f3 var(--share), white 0) }
svg { max-width: 100%; height: auto; vertical-align: top }
figure { display: inline-block; margin: 0 1em 1em 0; vertical-align: top }
figure img { height: 200px; max-width: 100%; object-fit: contain; margin-right: 3px }
figcaption { width: 0; min-width: 100%; overflow-wrap: anywhere; color: #555 }
.winner { background: #fff3c4; padding: 0 .3em; font-weight: bold }
.text th, .text td { text-align: left }
.matrix { max-height: none }
.matrix td, .matrix th { padding: .2em .45em; max-inline-size: 14em; overflow: hidden; text-overflow: ellipsis }
.matrix th { white-space: nowrap; font-weight: normal }
.matrix tr:first-child th + th { writing-mode: vertical-rl; text-align: right }
.matrix td span { display: block; padding: 0 .3em }
.side { display: inline-block; vertical-align: top; margin-right: 3em; max-width: 100% }
summary { cursor: pointer; margin: .5em 0; overflow-wrap: anywhere }
</style>)";

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - first);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= static_cast<uint8_t>(bytes[first + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

}  // namespace

std::string head(const std::string& title) {
  return fmt::format("<!DOCTYPE html><html lang=\"en\"><meta charset=\"utf-8\"><title>{0}</title>{1}<h1>{0}</h1>\n",
                     escape_markup(title), kStyle);
}

std::string section(const char* title, const std::string& body) {
  return body.empty() ? "" : fmt::format("<h2>{}</h2>\n{}", title, body);
}

std::string cell(const Json& value) {
  if (value.is_null()) return "–";
  if (value.is_number_integer()) return format_count(value.get<int64_t>());
  return value.is_number() ? fmt::format("{:.4f}", value.get<double>())
                           : escape_markup(value.is_string() ? value.get<std::string>() : to_text(value));
}

std::string bar(const std::string& markup, double share) {
  return fmt::format(R"(<span class="bar" style="--share: {:.0f}%">{}</span>)", 100 * share, markup);
}

std::string table(const std::vector<Row>& rows, const char* style) {
  if (rows.size() < 2) return "";
  std::string markup = fmt::format(R"(<div class="wide {}"><table><tr><th>{}</tr>)", style, fmt::join(rows[0], "<th>"));
  for (size_t i = 1; i < rows.size(); ++i) markup += fmt::format("\n<tr><td>{}</tr>", fmt::join(rows[i], "<td>"));
  return markup + "</table></div>\n";
}

std::string figures(const std::vector<RunRecord::Picture>& pictures) {
  std::string markup;
  for (const auto& [pngs, caption] : pictures) {
    markup += "<figure>";
    for (const std::string& png : pngs)
      markup += fmt::format(R"(<img alt="{}" src="data:image/png;base64,{}">)", escape_markup(caption), base64(png));
    markup += fmt::format("<figcaption>{}</figcaption></figure>\n", escape_markup(caption));
  }
  return markup;
}

}  // namespace lockstep::html
