#include "app/audit/index/selection.hpp"

#include <algorithm>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

// Counting further would cost more than a better choice saves.
constexpr int postings_worth_counting = 2000;

std::string select_terms_containing(const std::string& text) {
  return fmt::format(
      "SELECT id FROM terms WHERE field != {1} AND instr(lower(value), {0}) "
      "UNION SELECT session FROM sessions WHERE instr(lower(name), {0})",
      sql_text(text), static_cast<int>(AuditField::flow));
}

// Terms of which a record must have one.
struct TermChoice {
  std::string ids;
  std::size_t terms = 0;
  bool of_sessions = false;
  double cost_of_leading = 0;
};

TermChoice resolve_term_choice(Database& database, const std::string& selection) {
  TermChoice choice;
  for (Statement rows(database, selection); rows.step();) {
    choice.ids += fmt::format("{}{}", choice.terms++ == 0 ? "" : ",", rows.integer(0));
  }
  return choice;
}

// SQLite knows only how common the average term is, so this says which choice to scan.
double cost_of_leading(Database& database, const TermChoice& choice, const std::string& times) {
  auto postings = database.integer(fmt::format(
      "SELECT count(*) FROM (SELECT 1 FROM postings found WHERE term IN ({}) AND {} LIMIT {})",
      choice.ids, times, postings_worth_counting));
  if (postings == postings_worth_counting) {
    postings =
        database.integer(fmt::format("SELECT sum(uses) FROM terms WHERE id IN ({})", choice.ids));
  }
  // A choice that does not lead costs this many look-ups for each candidate.
  const std::size_t look_ups = choice.of_sessions ? 1 : std::max<std::size_t>(choice.terms, 1);
  return static_cast<double>(postings) / static_cast<double>(look_ups);
}

}  // namespace

std::string select_terms(AuditField field, const std::vector<std::string>& values) {
  std::vector<std::string> selections;
  for (const auto& value : values) {
    const bool wildcard = field == AuditField::host && value.starts_with("*.");
    selections.push_back(fmt::format("SELECT id FROM terms WHERE field = {} AND value {} {}",
                                     static_cast<int>(field), wildcard ? "GLOB" : "=",
                                     sql_text(value)));
  }
  return join(selections, " UNION ");
}

std::string select_sessions(const AuditFilter& filter) {
  std::vector<std::string> selections;
  if (!filter.sessions.empty()) {
    std::vector<std::string> names;
    std::ranges::transform(filter.sessions, std::back_inserter(names), sql_text);
    selections.push_back(fmt::format(
        "SELECT session FROM sessions WHERE id IN ({0}) OR name IN ({0})", join(names, ",")));
  }
  for (const auto& label : filter.labels) {
    selections.push_back("SELECT session FROM labels WHERE label = " + sql_text(label));
  }
  return join(selections, " INTERSECT ");
}

TimeSpan TimeSpan::of(const AuditFilter& filter) {
  // A whole number of hours, past every time that can be written.
  constexpr std::int64_t far = 3'600'000'000'000'000;
  return {filter.since ? filter.since->time_since_epoch().count() : -far,
          filter.until ? filter.until->time_since_epoch().count() : far};
}

std::string select_records(Database& database, const AuditFilter& filter, TimeSpan span) {
  std::vector<TermChoice> choices;
  const auto require = [&](const std::string& selection) {
    if (!selection.empty()) choices.push_back(resolve_term_choice(database, selection));
  };
  require(select_sessions(filter));
  if (!choices.empty()) choices.front().of_sessions = true;
  for (const auto& [field, values] : term_lists(filter)) require(select_terms(field, *values));
  if (!filter.text.empty()) require(select_terms_containing(filter.text));

  const auto times = fmt::format("found.time >= {} AND found.time < {}", span.since, span.until);
  const auto has_path = fmt::format("instr(path, {})", sql_text(filter.path));
  if (choices.empty()) {
    return fmt::format("SELECT time, record FROM records found WHERE {} AND {}", times,
                       filter.path.empty() ? "1" : has_path);
  }
  if (choices.size() > 1) {
    for (TermChoice& choice : choices)
      choice.cost_of_leading = cost_of_leading(database, choice, times);
    std::ranges::sort(choices, {}, &TermChoice::cost_of_leading);
  }
  auto sql = fmt::format("SELECT time, record FROM postings found WHERE term IN ({}) AND {}",
                         choices.front().ids, times);
  constexpr std::string_view same = "time = found.time AND record = found.record";
  for (std::size_t at = 1; at < choices.size(); ++at) {
    sql += fmt::format(" AND EXISTS (SELECT 1 FROM {} IN ({}) AND {})",
                       choices[at].of_sessions ? "records WHERE session" : "postings WHERE term",
                       choices[at].ids, same);
  }
  if (!filter.path.empty()) {
    sql += fmt::format(" AND EXISTS (SELECT 1 FROM records WHERE {} AND {})", same, has_path);
  }
  return sql;
}

}  // namespace postern
