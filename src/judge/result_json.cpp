#include "judge/result_json.hpp"

#include <algorithm>
#include <cmath>

#include "core/files.hpp"
#include "judge/json_reader.hpp"
#include "judge/result_file.hpp"
#include "judge/shard.hpp"
#include "warpsmith/error.hpp"

namespace warpsmith::detail {
namespace {

constexpr std::string_view kFormat = "warpsmith-results";
constexpr int kFormatVersion = 1;

/// JSON has no NaN or infinity, and a wrong answer is often one of them.
Json any_number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

double read_any_number(const Field& field) {
  if (field.json() == "nan") return NAN;
  if (field.json() == "inf") return INFINITY;
  return field.json() == "-inf" ? -INFINITY : field.number();
}

/// Without the search for each key that the library's conversion makes.
Json texts_json(const std::map<std::string, std::string>& texts) {
  Json::object_t members;
  for (const auto& [key, text] : texts) members.emplace_back(key, text);
  return members;
}

std::map<std::string, std::string> read_texts(const Field& field) {
  std::map<std::string, std::string> texts;
  for (const auto& [key, value] : field.members()) texts[key] = value.text();
  return texts;
}

Outcome read_outcome(const Field& field) {
  const auto* const known = std::ranges::find(kVerdictNames, field["verdict"].text());
  if (known == kVerdictNames.end()) field["verdict"].refuse("a verdict, such as pass");
  Outcome outcome{static_cast<Verdict>(known - kVerdictNames.begin()), field["detail"].text()};
  if (field.has("mismatch")) {
    const Field found = field["mismatch"];
    outcome.mismatch =
        Mismatch{found["output"].text(),        found["index"].whole(),
                 read_any_number(found["got"]), read_any_number(found["wanted"]),
                 found["count"].whole(),        read_any_number(found["worst_error"])};
  }
  return outcome;
}

Ceilings read_ceilings(const Field& field) {
  return {field["empty_us"].number(), field["launch_us"].number(), field["bytes_per_us"].number(),
          field["flops_per_us"].number(),
          field.has("cache_bytes") ? field["cache_bytes"].number() : 0};
}

std::optional<Accuracy> read_accuracy(const Field& field) {
  if (!field.has("precision")) return std::nullopt;
  return Accuracy{read_any_number(field["error"]), field["precision"].text()};
}

KernelUse read_kernel(const Field& field) {
  const auto figure = [&](const char* key) { return field.has(key) ? field[key].number() : -1; };
  return {field["name"].text(), field["launches"].count(), field["time_us"].number(),
          figure("registers"),  figure("stack_bytes"),     figure("shared_bytes"),
          figure("occupancy")};
}

Json timing_json(const Timing& timing) {
  return {{"time_us", timing.median_us}, {"spread_us", timing.spread_us}, {"runs", timing.runs}};
}

Timing read_timing(const Field& field) {
  const Timing timing{field["time_us"].number(), field["spread_us"].number(),
                      field["runs"].count()};
  if (timing.median_us <= 0) field["time_us"].refuse("positive");
  if (timing.spread_us < 0) field["spread_us"].refuse("0 or more");
  return timing;
}

Json row_json(const Row& row) {
  const double time_us = row.timing.median_us;
  Json json = {{"case", row.label}};
  json.update(timing_json(row.timing));
  json.update({{"bytes", row.bytes},
               {"flops", row.flops},
               {"gb_per_s", row.bytes / time_us / 1e3},
               {"tflop_per_s", row.flops / time_us / 1e6},
               {"floor_us", row.floor_us},
               {"share", row.floor_us / time_us},
               {"flags", row.flags},
               {"peers", Json::object()}});
  for (const PeerRow& peer : row.peers) {
    json["peers"][peer.name] = timing_json(peer.timing);
    json["peers"][peer.name]["ratio"] = peer.timing.median_us / time_us;
  }
  if (row.accuracy) json.update(Json(*row.accuracy));
  if (!row.preview.empty()) json["preview"] = row.preview;
  if (!row.kernels.empty()) json["kernels"] = row.kernels;
  if (!row.profile.empty()) json["profile"] = row.profile;
  return json;
}

Row read_row(const Field& field) {
  Row row{field["case"].text(), read_timing(field), field["bytes"].number(),
          field["flops"].number(), field["floor_us"].number()};
  for (const auto& [name, peer] : field["peers"].members())
    row.peers.push_back({name, read_timing(peer)});
  row.flags = field["flags"].texts();
  if (field.has("preview")) row.preview = field["preview"].text();
  row.accuracy = read_accuracy(field);
  if (field.has("profile")) row.profile = field["profile"].texts();
  if (field.has("kernels")) {
    for (const Field& kernel : field["kernels"].elements())
      row.kernels.push_back(read_kernel(kernel));
  }
  return row;
}

Json op_json(const OpResult& op) {
  Json json = {
      {"name", op.op}, {"family", op.family}, {"backend", op.backend}, {"solution", op.solution}};
  json.update(Json(op.outcome));
  json.update({{"failed_case", op.failed_case},
               {"cases_passed", op.cases_passed},
               {"rows", Json::array()}});
  if (op.accuracy) json.update(Json(*op.accuracy));
  if (!op.flags.empty()) json["flags"] = op.flags;
  if (op.official) json["official"] = *op.official;
  for (const Row& row : op.rows) json["rows"].push_back(row_json(row));
  return json;
}

OpResult read_op(const Field& field) {
  OpResult op{field["name"].text(),         field["family"].text(), field["backend"].text(),
              field["solution"].text(),     read_outcome(field),    field["failed_case"].text(),
              field["cases_passed"].count()};
  for (const Field& row : field["rows"].elements()) op.rows.push_back(read_row(row));
  op.accuracy = read_accuracy(field);
  if (field.has("flags")) op.flags = field["flags"].texts();
  if (field.has("official")) op.official = read_outcome(field["official"]);
  return op;
}

Json shard_json(const Shard& shard) {
  Json ops = Json::array();
  for (const auto& [name, family] : shard.ops) ops.push_back({{"name", name}, {"family", family}});
  return {{"index", shard.index},
          {"count", shard.count},
          {"request", texts_json(shard.request)},
          {"ops", ops}};
}

Shard read_shard(const Field& field) {
  Shard shard =
      parse_shard(dump(field["index"].whole()) + '/' + dump(field["count"].whole()), "its shard");
  shard.request = read_texts(field["request"]);
  for (const Field& op : field["ops"].elements())
    shard.ops.emplace_back(op["name"].text(), op["family"].text());
  return shard;
}

RunResult read_run(const Field& file) {
  constexpr std::size_t kMostPlaces = 16;  // Each gets a chart of all ops.
  if (!file.has("format") || file["format"].json() != kFormat)
    fail("it is not a result file of warpsmith");
  if (const std::int64_t version = file["format_version"].whole(); version != kFormatVersion)
    fail("its format version is ", version, ", but this release reads version ", kFormatVersion);
  RunResult run{.about = read_texts(file["about"]),
                .dtype = file["dtype"].text(),
                .timer = file["timer"].text(),
                .seed = file["seed"].text(),
                .complete = file["complete"].flag(),
                .notes = file["notes"].texts()};
  for (const auto& [place, ceilings] : file["ceilings"].members())
    run.ceilings[place] = read_ceilings(ceilings);
  if (run.ceilings.size() > kMostPlaces)
    fail("it has ceilings for more than ", kMostPlaces, " places");
  for (const Field& op : file["ops"].elements()) run.ops.push_back(read_op(op));
  if (file.has("shard")) run.shard = read_shard(file["shard"]);
  if (file.has("rule")) run.rule = file["rule"].text();
  peer_names(run);
  return run;
}

}  // namespace

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

void to_json(Json& json, const Outcome& outcome) {
  json = {{"verdict", name_of(outcome.verdict)}, {"detail", outcome.detail}};
  if (const auto& found = outcome.mismatch) {
    json["mismatch"] = {
        {"output", found->output},       {"index", found->index},
        {"got", any_number(found->got)}, {"wanted", any_number(found->wanted)},
        {"count", found->count},         {"worst_error", any_number(found->worst_error)}};
  }
}

void from_json(const Json& json, Outcome& outcome) { outcome = read_outcome(Field(json)); }

void to_json(Json& json, const Accuracy& accuracy) {
  json = {{"precision", accuracy.precision}, {"error", any_number(accuracy.error)}};
}

void from_json(const Json& json, Accuracy& accuracy) {
  accuracy = read_accuracy(Field(json)).value_or(Accuracy{});
}

void to_json(Json& json, const KernelUse& kernel) {
  json = {{"name", kernel.name}, {"launches", kernel.launches}, {"time_us", kernel.time_us}};
  for (const auto& [key, figure] :
       {std::pair("registers", kernel.registers), std::pair("stack_bytes", kernel.stack_bytes),
        std::pair("shared_bytes", kernel.shared_bytes), std::pair("occupancy", kernel.occupancy)}) {
    if (figure >= 0) json[key] = figure;
  }
}

void from_json(const Json& json, KernelUse& kernel) { kernel = read_kernel(Field(json)); }

void to_json(Json& json, const Ceilings& ceilings) {
  json = {{"empty_us", ceilings.empty_us},
          {"launch_us", ceilings.launch_us},
          {"bytes_per_us", ceilings.bytes_per_us},
          {"flops_per_us", ceilings.flops_per_us}};
  if (ceilings.cache_bytes > 0) json["cache_bytes"] = ceilings.cache_bytes;
}

void from_json(const Json& json, Ceilings& ceilings) { ceilings = read_ceilings(Field(json)); }

std::string json_text(const RunResult& run) {
  Json json = {{"format", kFormat},
               {"format_version", kFormatVersion},
               {"about", texts_json(run.about)},
               {"dtype", run.dtype},
               {"timer", run.timer},
               {"seed", run.seed},
               {"complete", run.complete},
               {"ceilings", run.ceilings},
               {"notes", run.notes},
               {"totals", Json::object()},
               {"families", Json::array()},
               {"ops", Json::array()}};
  const auto counts = count_verdicts(run);
  for (std::size_t i = 0; i < counts.size(); ++i)
    json["totals"][std::string(kVerdictNames[i])] = counts[i];
  for (const FamilyFigures& family : family_figures(run)) {
    json["families"].push_back({{"family", family.family},
                                {"backend", family.backend},
                                {"ops", family.ops},
                                {"share", family.share},
                                {"ratios", family.ratios}});
  }
  for (const OpResult& op : run.ops) json["ops"].push_back(op_json(op));
  if (!run.rule.empty()) json["rule"] = run.rule;
  if (run.shard) json["shard"] = shard_json(*run.shard);
  return dump(json, 1) + '\n';
}

RunResult parse_results(std::string_view text) { return read_run(Field(parse_json(text))); }

RunResult read_results(const std::string& path) {
  const std::string text = read_file(path, 64 << 20);
  if (text.find('\0') != std::string::npos)
    fail(path, " holds zero bytes, as UTF-16 does; save it as UTF-8");
  try {
    return parse_results(text);
  } catch (const Error& error) {
    fail(path, ": ", error.what());
  }
}

}  // namespace warpsmith::detail
