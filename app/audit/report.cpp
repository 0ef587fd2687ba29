#include "app/audit/report.hpp"

#include <algorithm>
#include <tuple>

#include "app/audit/describe.hpp"
#include "app/audit/formats.hpp"
#include "app/audit/written.hpp"
#include "app/output/output.hpp"
#include "app/output/tokens.hpp"
#include "proxy/core/text.hpp"

namespace postern::story {
namespace {

constexpr std::size_t rows_shown = 50;

// Takes a session's records in order.
class Narrator {
 public:
  explicit Narrator(Report& report) : report_(report) {}

  void take(const RecordView& record) {
    const auto event = record.event();
    if (record.is_decision()) take_decision(record);
    if (event == "close") take_close(record);
    if (event == "prompt") take_prompt(record);
    if (event == "quota") report_.over_quota += record.number("refused");
    if (event == "credential") {
      Token& about = token(record.text("lease"), record.text("credential"));
      about.credential = record.text("credential");
      about.events.push_back(parse_json(record.line()).value_or(json::object()));
    }
  }

 private:
  void take_decision(const RecordView& record) {
    Refusals flow{.host = record.text("host"),
                  .other_name = record.text("other_name"),
                  .via = record.text("via"),
                  .id = record.text("id"),
                  .target = describe_target(record)};
    if (record.text("decision") == "allow") {
      open_[record.text("id")] = std::move(flow);
    } else {
      count(std::move(flow), record, report_.denials);
    }
  }

  void take_close(const RecordView& record) {
    auto flow = open_.extract(record.text("id"));
    if (record.has("reason")) {
      count(flow ? std::move(flow.mapped()) : Refusals{}, record, report_.failures);
    }
    if (record.has("model") || tokens_of(record).total() > 0) {
      report_.spent.add(record);
      report_.models[record.text("model")].add(record);
    }
    const auto leases = record.text("lease");
    if (leases.empty()) return;
    for (const auto lease : split(leases, ',')) ++token(std::string(lease), "").uses;
  }

  void take_prompt(const RecordView& record) {
    const auto [entry, is_new] =
        asked_.try_emplace(record.text("question"), report_.questions.size());
    if (is_new) {
      report_.questions.push_back(
          {record.text("time"), record.text("host"), describe_target(record)});
    }
    Question& question = report_.questions[entry->second];
    question.outcome = record.text("outcome");
    question.by = record.text("by");
    question.rule = question.outcome == "asked" ? "" : record.text("rule");
  }

  void count(Refusals flow, const RecordView& record, std::vector<Refusals>& usual_list) {
    flow.reason = record.text("reason");
    flow.time = record.text("time");
    flow.detail = record.text("detail");
    auto& list = is_evasion(record) ? report_.evasions : usual_list;
    const auto [entry, is_new] = groups_[&list].try_emplace(
        {flow.host, flow.other_name, flow.via, flow.reason}, list.size());
    if (is_new) list.push_back(std::move(flow));
    ++list[entry->second].count;
  }

  Token& token(const std::string& lease, const std::string& credential) {
    const auto [entry, is_new] =
        tokens_.try_emplace({lease, lease.empty() ? credential : ""}, report_.tokens.size());
    if (is_new) report_.tokens.push_back({credential, lease});
    return report_.tokens[entry->second];
  }

  using GroupKey = std::tuple<std::string, std::string, std::string, std::string>;
  Report& report_;
  std::map<std::string, Refusals> open_;
  std::map<std::string, std::size_t> asked_;
  std::map<const std::vector<Refusals>*, std::map<GroupKey, std::size_t>> groups_;
  std::map<std::pair<std::string, std::string>, std::size_t> tokens_;
};

// The first row is the heading.
std::string describe_section(std::string_view title, Table rows) {
  if (rows.size() == 1) return "";
  const auto left_out = rows.size() - std::min(rows.size(), rows_shown + 1);
  rows.resize(rows.size() - left_out);
  for (auto& row : rows) {
    for (auto& cell : row)
      cell = cell.empty() ? "-" : printable(cell, &cell == &row.back() ? 300 : 80);
    row.front().insert(0, "  ");
  }
  return fmt::format("\n{}\n{}{}", title, format_table(rows),
                     left_out == 0 ? "" : fmt::format("  and {} more; --json has all\n", left_out));
}

std::string describe_refusals(std::string_view title, const std::vector<Refusals>& list) {
  Table rows{{"FIRST", "COUNT", "REASON", "TARGET", "DETAIL"}};
  for (const Refusals& group : list) {
    // The provider comes first, where a long path can't push it out of the cell.
    const auto via = group.via.empty() ? "" : fmt::format("via {}: ", group.via);
    rows.push_back(
        {group.time, std::to_string(group.count), group.reason, via + group.target, group.detail});
  }
  return describe_section(title, std::move(rows));
}

std::string describe_models(const std::map<std::string, Spent>& by_name) {
  std::vector<std::pair<std::string, Spent>> models(by_name.begin(), by_name.end());
  std::ranges::sort(models, [](const auto& left, const auto& right) {
    return std::tie(right.second.tokens, left.first) < std::tie(left.second.tokens, right.first);
  });
  Table rows{{"MODEL", "REQUESTS", "ESTIMATED", "TOKENS", "IN", "OUT", "CACHED", "CACHE WRITE"}};
  for (const auto& [model, spent] : models) {
    rows.push_back({model, with_commas(spent.requests), with_commas(spent.estimated),
                    with_commas(spent.tokens), with_commas(spent.tokens_in),
                    with_commas(spent.tokens_out), with_commas(spent.tokens_cached),
                    with_commas(spent.tokens_cache_write)});
  }
  return describe_section("Models, by tokens spent", std::move(rows));
}

std::string describe_writes(const std::vector<Written>& written) {
  auto [known, unread] = describe_written(written, {.lines = rows_shown, .names = 10});
  if (!known.empty()) known.insert(0, "\nWritten elsewhere\n");
  if (!unread.empty()) unread.insert(0, "\nNot read, so it may have written\n");
  return known + unread;
}

std::string describe_spent(const Spent& spent) {
  auto text = fmt::format("{}: {}", describe_token_count(spent.tokens),
                          describe_token_kinds({spent.tokens_in, spent.tokens_out,
                                                spent.tokens_cached, spent.tokens_cache_write}));
  if (spent.estimated > 0) {
    text += fmt::format("; estimated for {} of {}", spent.estimated,
                        counted(spent.requests, "request"));
  }
  return text;
}

std::string describe_tokens(const std::vector<Token>& tokens) {
  std::string text = tokens.empty() ? "" : "\nTokens\n";
  for (const Token& token : tokens) {
    text += fmt::format("  {}: {}\n", printable(token.credential),
                        token.lease.empty()
                            ? "no lease"
                            : fmt::format("lease {}, used by {}", printable(token.lease),
                                          counted(token.uses, "request")));
    for (const auto& event : token.events) {
      const auto line = write_json(event);
      RecordView record;
      if (!record.parse(line)) continue;
      std::string facts = fmt::format("{}  {:8} {}", record.text("time"), record.text("action"),
                                      record.text("outcome"));
      for (const char* key :
           {"source", "scope", "expires", "replaces", "cause", "at_issuer", "detail"}) {
        if (!record.has(key)) continue;
        const auto value = record.text(key);
        facts +=
            fmt::format(", {} {}", key, value.empty() ? record.json(key) : std::string_view(value));
      }
      text += fmt::format("    {}\n", printable(facts));
    }
  }
  return text;
}

std::string describe_summary(const Report& report) {
  Table rows{{"Session", fmt::format("{} ({})", report.session, report.session_id)},
             {"started", report.started},
             {"ended", report.ended.value_or(report.live ? "not yet"
                                                         : "unknown: its end is not in the log")}};
  for (const auto& [key, value] : report.details) rows.push_back({key, value});
  for (const auto& [key, value] : report.labels)
    rows.push_back({"label", fmt::format("{}={}", key, value)});
  rows.push_back({"flows", fmt::format("{} allowed, {} denied", report.allowed, report.denied)});
  if (report.over_quota > 0) {
    rows.push_back({"quota", fmt::format("{} refused past the audit quota", report.over_quota)});
  }
  rows.push_back({"bytes", fmt::format("{} out, {} in", describe_bytes(report.bytes_out),
                                       describe_bytes(report.bytes_in))});
  if (report.spent.requests > 0) rows.push_back({"spent", describe_spent(report.spent)});
  for (auto& row : rows)
    row = {(&row == &rows.front() ? "" : "  ") + printable(row[0]), printable(row[1])};
  return format_table(rows);
}

}  // namespace

void Spent::add(const RecordView& close) {
  const Tokens more = tokens_of(close);
  ++requests;
  if (close.flag("tokens_estimated")) ++estimated;
  tokens += more.total();
  tokens_in += more.in;
  tokens_out += more.out;
  tokens_cached += more.cached;
  tokens_cache_write += more.cache_write;
}

Result<Report> gather(AuditIndex& index, const LoggedSession& session) {
  const TrafficTotals& totals = session.totals;
  Report report{session.name,     session.id,     format_time(session.started),
                std::nullopt,     session.live,   session.labels,
                session.details,  totals.allowed, totals.denied,
                totals.bytes_out, totals.bytes_in};
  if (session.ended) report.ended = format_time(*session.ended);
  const AuditFilter own{.sessions = {session.id}};
  auto destinations = index.top_destinations(own, 0);
  if (!destinations) return pass(destinations);
  for (const auto& [host, sums] : *destinations) {
    if (host.empty()) continue;
    auto earlier = index.search(
        {.events = {"request", "tunnel"}, .hosts = {host}, .until = session.started}, {.limit = 1});
    if (!earlier) return pass(earlier);
    report.hosts.push_back(
        {host, earlier->records.empty(), sums.allowed, sums.denied, sums.bytes_out, sums.bytes_in});
  }
  Narrator narrator(report);
  LoggedWrites writes;
  auto read =
      index.for_each(own, {.limit = 0, .newest_first = false}, [&](const RecordView& record) {
        narrator.take(record);
        writes.take(record);
        return true;
      });
  if (!read) return pass(read);
  report.written = writes.entries();
  return report;
}

std::string describe(const Report& report) {
  Table hosts{{"HOST", "ALLOWED", "DENIED", "OUT", "IN", "SEEN"}};
  for (const Host& host : report.hosts) {
    hosts.push_back({host.host, std::to_string(host.allowed), std::to_string(host.denied),
                     describe_bytes(host.bytes_out), describe_bytes(host.bytes_in),
                     host.first_seen ? "first time" : "before"});
  }
  Table questions{{"ASKED", "TARGET", "OUTCOME", "BY", "RULE ADDED"}};
  for (const Question& question : report.questions) {
    questions.push_back(
        {question.time, question.target, question.outcome, question.by, question.rule});
  }
  return describe_summary(report) + describe_section("Hosts, by bytes out", std::move(hosts)) +
         describe_writes(report.written) + describe_models(report.models) +
         describe_refusals("Evasion attempts", report.evasions) +
         describe_refusals("Denials", report.denials) +
         describe_refusals("Allowed, but failed or cut off", report.failures) +
         describe_section("Questions", std::move(questions)) + describe_tokens(report.tokens);
}

}  // namespace postern::story
