#include "app/audit/index/batch.hpp"

#include <algorithm>

#include "app/audit/formats.hpp"
#include "app/audit/index/schema.hpp"
#include "proxy/core/json.hpp"

namespace postern {
namespace {

// Raises `known` to `reported`, and gives the difference.
std::uint64_t take_growth(std::uint64_t& known, std::uint64_t reported) {
  // No real flow moves this much, and SQLite's sums must not overflow on a forged one.
  reported = std::min(reported, std::uint64_t{1} << 48U);
  return reported > known ? reported - std::exchange(known, reported) : 0;
}

}  // namespace

std::int64_t IndexBatch::term(AuditField field, const std::string& value) {
  const auto [entry, is_new] = terms_.try_emplace(static_cast<char>(field) + value);
  if (!is_new) return entry->second;
  if (find_term_.with(static_cast<int>(field), value).step()) {
    entry->second = find_term_.integer(0);
    find_term_.reset();
  } else {
    insert_term_.with(static_cast<int>(field), value).step();
    entry->second = database_.last_row_id();
  }
  return entry->second;
}

void IndexBatch::add(const RecordView& record, std::int64_t place) {
  ++size_;
  Located at{record.time().time_since_epoch().count(), place};
  for_each_term(record, [&](AuditField field, const std::string& value) {
    const auto id = term(field, value);
    postings_[id].emplace_back(at.time, at.place);
    if (field == AuditField::session_id) at.session = id;
  });
  insert_record_.with(at.time, place, at.session, record.text("path")).step();
  if (at.session != 0) add_session(record, at);
  if (record.is_decision()) {
    add_decision(record, at);
  } else if (record.event() == "close" || record.event() == "progress") {
    add_flow_report(record, at);
  } else if (record.event() == "quota") {
    traffic(at, 0).denied += std::min<std::uint64_t>(record.number("refused"), UINT32_MAX);
  }
}

void IndexBatch::add_session(const RecordView& record, const Located& at) {
  if (sessions_.insert(at.session).second) {
    insert_session_.with(at.session, record.text("session_id"), record.text("session"), at.time)
        .step();
  }
  if (record.event() != "session") return;
  const auto state = record.text("state");
  if (state == "ended") {
    end_session_.with(at.time, at.session, record.text("stream"), record.text("time")).step();
  }
  if (state == "started") {
    backdate_session_.with(at.time, at.session).step();
    start_session_.with(record.text("stream"), record.line(), at.session, record.text("time"))
        .step();
  }
  if (state == "updated") {
    relabel_session_
        .with(write_json(to_json(record.object("labels"))), at.session, record.text("time"))
        .step();
  }
  for (const auto& [key, value] : record.object("labels")) {
    insert_label_.with(fmt::format("{}={}", key, value), at.session).step();
  }
}

void IndexBatch::add_decision(const RecordView& record, const Located& at) {
  const bool allowed = record.text("decision") == "allow";
  const auto host = record.has("host") ? term(AuditField::host, record.text("host")) : 0;
  flows_[record.text("id")] = {.time = at.time, .record = at.place, .open = allowed, .host = host};
  TrafficTotals& totals = traffic(at, host);
  ++(allowed ? totals.allowed : totals.denied);
  if (!allowed && is_evasion(record)) ++totals.evasions;
}

void IndexBatch::add_flow_report(const RecordView& record, const Located& at) {
  const auto id = record.text("id");
  FlowRow* flow = find_flow(id);
  if (flow == nullptr) {
    // Retention has removed its decision.
    flow = &(flows_[id] = {.time = at.time, .record = at.place});
  }
  TrafficTotals& totals = traffic(at, flow->host);
  totals.bytes_out += take_growth(flow->bytes_out, record.number("bytes_out"));
  totals.bytes_in += take_growth(flow->bytes_in, record.number("bytes_in"));
  if (record.event() == "progress") {
    postings_[term(AuditField::flow, id)].emplace_back(at.time, at.place);
    return;
  }
  if (is_evasion(record)) ++totals.evasions;
  totals.tokens += tokens_of(record);
  flow->close = at.place;
  flow->open = false;
  if (record.has("address")) {
    postings_[term(AuditField::address, record.text("address"))].emplace_back(flow->time,
                                                                              flow->record);
  }
}

IndexBatch::FlowRow* IndexBatch::find_flow(const std::string& id) {
  if (const auto held = flows_.find(id); held != flows_.end()) return &held->second;
  if (!find_flow_.with(id).step()) return nullptr;
  FlowRow& flow = flows_[id];
  flow = {find_flow_.integer(0),      find_flow_.integer(1), find_flow_.integer(2),
          find_flow_.integer(3) != 0, find_flow_.integer(4), find_flow_.count(5),
          find_flow_.count(6)};
  find_flow_.reset();
  return &flow;
}

TrafficTotals& IndexBatch::traffic(const Located& at, std::int64_t host) {
  const auto second = at.time - (at.time % audit_schema::steps_ms.back());
  return seconds_[{second, at.session, host, at.place >> audit_schema::offset_bits}];
}

void IndexBatch::finish() {
  write_postings();
  write_traffic();
  Statement insert(database_, "INSERT OR REPLACE INTO flows VALUES(?, ?, ?, ?, ?, ?, ?, ?)");
  for (const auto& [id, flow] : flows_) {
    insert
        .with(id, flow.time, flow.record, flow.close, flow.open, flow.host, flow.bytes_out,
              flow.bytes_in)
        .step();
  }
}

void IndexBatch::write_postings() {
  Statement insert(database_, "INSERT OR IGNORE INTO postings VALUES(?, ?, ?)");
  Statement count(database_, "UPDATE terms SET uses = uses + ? WHERE id = ?");
  for (auto& [id, postings] : postings_) {
    count.with(postings.size(), id).step();
    std::ranges::sort(postings);
    for (const auto& [time, place] : postings) insert.with(id, time, place).step();
  }
}

void IndexBatch::write_traffic() {
  Statement add(database_, R"(
      INSERT INTO traffic VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
      allowed = allowed + ?6, denied = denied + ?7, evasions = evasions + ?8,
      bytes_out = bytes_out + ?9, bytes_in = bytes_in + ?10, tokens_in = tokens_in + ?11,
      tokens_out = tokens_out + ?12, tokens_cached = tokens_cached + ?13,
      tokens_cache_write = tokens_cache_write + ?14)");
  for (const auto step : audit_schema::steps_ms) {
    std::map<TrafficKey, TrafficTotals> sums;
    for (const auto& [key, totals] : seconds_) {
      const auto& [time, session, host, file] = key;
      sums[{time - (time % step), session, host, file}] += totals;
    }
    for (const auto& [key, sum] : sums) {
      const auto& [time, session, host, file] = key;
      add.with(step, time, session, host, file, sum.allowed, sum.denied, sum.evasions,
               sum.bytes_out, sum.bytes_in, sum.tokens.in, sum.tokens.out, sum.tokens.cached,
               sum.tokens.cache_write)
          .step();
    }
  }
}

}  // namespace postern
