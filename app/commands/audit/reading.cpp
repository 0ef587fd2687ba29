// `audit tail`, `query`, `report` and `export`.
#include <algorithm>
#include <thread>

#include "app/audit/describe.hpp"
#include "app/audit/formats.hpp"
#include "app/audit/report.hpp"
#include "app/commands/audit/audit.hpp"
#include "app/commands/reach.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct ReadingOptions {
  AuditDirectoryFlags source;
  AuditFilterFlags filter;
  bool json = false;
  bool follow = false;
  bool reindex = false;
  std::string count;
  std::string flow;
  std::string format;
};

struct Reading {
  const ReadingOptions& options;
  AuditDirectories directories;
  AuditFilter filter;
  std::optional<std::uint64_t> count;
  AuditIndex index;
  BufferedOutput output;
};

using RecordVisitor = std::function<bool(const RecordView&)>;

int with_reading(const CommonOptions& common, const ReadingOptions& options,
                 Result<> (*run)(Reading&)) {
  const auto count = parse_integer<std::uint64_t>(options.count);
  if (!count && !options.count.empty()) {
    return report(exit_usage, "'{}' is not a number of records", printable(options.count));
  }
  auto filter = options.filter.resolve();
  if (!filter) return report(filter.error(), exit_usage);
  auto directories = options.source.resolve(common);
  if (!directories) return report(directories.error(), exit_usage);
  auto index = open_current_index(
      *directories, options.reindex ? AuditIndex::Start::rebuild : AuditIndex::Start::reuse);
  if (!index) return report(index.error(), exit_failure);
  Reading reading{options, std::move(*directories), std::move(*filter), count, std::move(*index)};
  const auto outcome = run(reading);
  const int status = reading.output.flush();
  return outcome ? status : report(outcome.error(), exit_failure);
}

void visit_lines(const std::vector<std::string>& lines, const RecordVisitor& visit) {
  RecordView record;
  for (const auto& line : lines) {
    if (record.parse(line) && !visit(record)) return;
  }
}

// Oldest first: the last `count`, or all.
Result<> visit_matches(Reading& reading, const RecordVisitor& visit) {
  if (!reading.count) {
    auto read = reading.index.for_each(reading.filter, {.limit = 0, .newest_first = false}, visit);
    if (!read) return pass(read);
  } else if (*reading.count > 0) {
    auto page = reading.index.search(reading.filter, {.limit = *reading.count});
    if (!page) return pass(page);
    std::ranges::reverse(page->records);
    visit_lines(page->records, visit);
  }
  return {};
}

Result<> follow_log(Reading& reading, const LogPosition& from, const RecordVisitor& visit) {
  AuditMatcher matcher(reading.filter);
  if (!reading.filter.labels.empty()) {
    auto sessions = reading.index.sessions({.labels = reading.filter.labels}, 0);
    if (!sessions) return pass(sessions);
    for (const auto& session : *sessions) matcher.admit_session(session.id);
  }
  auto reader = AuditReader::open(reading.directories, from);
  if (!reader) return pass(reader);
  while (true) {
    while (const RecordView* record = reader->next()) {
      if (matcher.matches(*record) && !visit(*record)) return {};
    }
    for (const Error& problem : reader->take_problems()) warn(problem.message);
    if (reading.output.flush() != 0) return {};
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    if (auto refreshed = reader->refresh(); !refreshed) return refreshed;
  }
}

Result<> tail_log(Reading& reading) {
  const auto is_shown = [&reading](const RecordView& record) {
    return reading.options.json || !reading.filter.events.empty() || !is_bookkeeping(record);
  };
  const auto print = [&](const RecordView& record) {
    if (!is_shown(record)) return true;
    reading.output.add(reading.options.json ? std::string(record.line()) : describe_record(record));
    return reading.output.add("\n");
  };
  auto position = reading.index.position();
  if (!position) return pass(position);
  std::vector<std::string> latest;
  auto read = reading.index.for_each(reading.filter, {.limit = 0}, [&](const RecordView& record) {
    if (latest.size() < *reading.count && is_shown(record)) latest.emplace_back(record.line());
    return latest.size() < *reading.count;
  });
  if (!read) return pass(read);
  std::ranges::reverse(latest);
  visit_lines(latest, print);
  return reading.options.follow ? follow_log(reading, *position, print) : Result<>();
}

Result<> query_log(Reading& reading) {
  const bool as_json = reading.options.json;
  std::uint64_t found = 0;
  const auto print = [&](const RecordView& record) {
    ++found;
    if (!as_json) return reading.output.add(describe_record(record) + "\n");
    reading.output.add(found == 1 ? "[\n" : ",\n");
    return reading.output.add(record.line());
  };
  if (reading.options.flow.empty()) {
    if (auto read = visit_matches(reading, print); !read) return read;
  } else {
    auto lines = reading.index.flow(reading.options.flow);
    if (!lines) return pass(lines);
    AuditMatcher matcher(reading.filter);
    visit_lines(*lines, [&](const RecordView& record) {
      return !matcher.matches(record) || print(record);
    });
  }
  if (as_json) reading.output.add(found == 0 ? "[]\n" : "\n]\n");
  if (!as_json && found == 0) log_line("no record matches");
  return {};
}

Result<> report_session(Reading& reading) {
  const auto& names = reading.filter.sessions;
  auto sessions = reading.index.sessions(reading.filter, 2);
  if (!sessions) return pass(sessions);
  if (sessions->empty()) {
    if (names.empty()) return fail("the audit log has no session yet");
    return fail(
        "the audit log has no session '{}'; `postern audit query --event session` lists them",
        printable(names.front()));
  }
  if (sessions->size() > 1 && !names.empty()) {
    log_line(fmt::format("this is the latest session of that name; the one before has the id {}",
                         printable(sessions->back().id)));
  }
  auto told = story::gather(reading.index, sessions->front());
  if (!told) return pass(told);
  reading.output.add(reading.options.json ? write_json(to_json(*told)) + "\n"
                                          : story::describe(*told));
  return {};
}

// Joins each record with its session and its flow's decision.
class OcsfExport {
 public:
  explicit OcsfExport(AuditIndex& index) : index_(index) {}

  // The index reuses the buffer that it gave the line in, so this takes a copy.
  Result<std::string> convert(const std::string& line) {
    RecordView record;
    record.parse(line);
    auto session = context_of(record.text("session_id"));
    if (!session) return pass(session);
    auto decision_line = decision_of(record);
    if (!decision_line) return pass(decision_line);
    RecordView decision;
    const bool joined = decision.parse(*decision_line);
    return write_json(ocsf_event(record, joined ? &decision : nullptr, **session)) + "\n";
  }

 private:
  static constexpr std::size_t remembered = 10'000;

  Result<const SessionContext*> context_of(const std::string& id) {
    if (sessions_.size() > remembered) sessions_.clear();
    const auto [entry, is_new] = sessions_.try_emplace(id);
    if (!is_new) return &entry->second;
    auto found = index_.sessions({.sessions = {id}}, 1);
    if (!found) return pass(found);
    for (LoggedSession& session : *found) entry->second = {session.details["node"], session.labels};
    return &entry->second;
  }

  Result<std::string> decision_of(const RecordView& record) {
    if (decisions_.size() > remembered) decisions_.clear();
    const auto id = record.text("id");
    if (record.text("decision") == "allow") decisions_[id] = record.line();
    if (id.empty() || record.is_decision()) return "";
    if (auto held = decisions_.extract(id)) return std::move(held.mapped());
    auto lines = index_.flow(id);
    if (!lines) return pass(lines);
    return lines->empty() ? "" : lines->front();
  }

  AuditIndex& index_;
  std::map<std::string, SessionContext> sessions_;
  std::map<std::string, std::string> decisions_;
};

Result<> export_log(Reading& reading) {
  const auto& format = reading.options.format;
  if (format == "csv") reading.output.add(csv_header());
  OcsfExport ocsf(reading.index);
  Result<std::string> text;
  auto read = visit_matches(reading, [&](const RecordView& record) {
    if (format == "csv") text = csv_row(record);
    if (format == "jsonl") text = fmt::format("{}\n", record.line());
    if (format == "ocsf") text = ocsf.convert(std::string(record.line()));
    return text && reading.output.add(*text);
  });
  if (!text) return pass(text);
  return read;
}

void add_audit_tail(Command& audit, CommonOptions& common) {
  auto options = std::make_shared<ReadingOptions>();
  options->count = "20";
  Command command = audit.subcommand("tail", "Print the latest records");
  command.flag("-f,--follow", options->follow, "Go on with records as they are written");
  command.option("-n,--lines", "N", options->count, "How many to start with (default 20)");
  command.flag("--json", options->json, "Print each record as the log has it");
  options->filter.add_to(command);
  options->source.add_to(command);
  command.action([&common, options] { return with_reading(common, *options, tail_log); });
}

void add_audit_query(Command& audit, CommonOptions& common) {
  auto options = std::make_shared<ReadingOptions>();
  Command command = audit.subcommand("query", "Print the records that match");
  options->filter.add_to(command);
  command.option("--id", "ID", options->flow, "The records of one flow");
  command.option("--limit", "N", options->count, "Only the latest N");
  command.flag("--json", options->json, "Print an array of records");
  command.flag("--reindex", options->reindex, "Build the index anew from the files");
  options->source.add_to(command);
  command.action([&common, options] { return with_reading(common, *options, query_log); });
}

void add_audit_report(Command& audit, CommonOptions& common) {
  auto options = std::make_shared<ReadingOptions>();
  auto session = std::make_shared<std::string>();
  Command command = audit.subcommand("report", "Tell what a session did");
  command.optional_argument("SESSION", *session, "Its name or id (default: the latest)");
  command.option("--session", "NAME", *session, "The same");
  command.flag("--json", options->json, "Print an object");
  options->source.add_to(command);
  command.action([&common, options, session] {
    if (!session->empty()) options->filter.filter.sessions = {*session};
    return with_reading(common, *options, report_session);
  });
}

void add_audit_export(Command& audit, CommonOptions& common) {
  auto options = std::make_shared<ReadingOptions>();
  options->format = "jsonl";
  Command command = audit.subcommand("export", "Print records for other tools");
  command.option("--format", "FORMAT", options->format, "ocsf, csv or jsonl (default)");
  options->filter.add_to(command);
  options->source.add_to(command);
  command.action([&common, options] {
    const auto& format = options->format;
    if (format != "ocsf" && format != "csv" && format != "jsonl") {
      return report(exit_usage, "'{}' is not a format; use ocsf, csv or jsonl", printable(format));
    }
    return with_reading(common, *options, export_log);
  });
}

}  // namespace

void add_audit_reading_commands(Command& audit, CommonOptions& common) {
  add_audit_tail(audit, common);
  add_audit_query(audit, common);
  add_audit_report(audit, common);
  add_audit_export(audit, common);
}

}  // namespace postern
