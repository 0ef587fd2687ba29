// Records on their way into the index, within one transaction.
#pragma once

#include <tuple>
#include <unordered_map>

#include "app/audit/index/database.hpp"
#include "app/audit/index/index.hpp"

namespace postern {

class IndexBatch {
 public:
  explicit IndexBatch(Database& database) : database_(database) {}
  // `place` is what the schema calls `record`.
  void add(const RecordView& record, std::int64_t place);
  std::size_t size() const { return size_; }
  // Writes what has been held back so that it goes in once, and in order.
  void finish();

 private:
  struct FlowRow {
    std::int64_t time = 0;
    std::int64_t record = 0;
    std::int64_t close = 0;
    bool open = false;
    std::int64_t host = 0;
    std::uint64_t bytes_out = 0;
    std::uint64_t bytes_in = 0;
  };
  struct Located {
    std::int64_t time;
    std::int64_t place;
    std::int64_t session = 0;
  };
  using Posting = std::pair<std::int64_t, std::int64_t>;  // time, record
  // Time, session, host and file.
  using TrafficKey = std::tuple<std::int64_t, std::int64_t, std::int64_t, std::int64_t>;

  std::int64_t term(AuditField field, const std::string& value);
  void add_session(const RecordView& record, const Located& at);
  void add_decision(const RecordView& record, const Located& at);
  void add_flow_report(const RecordView& record, const Located& at);
  FlowRow* find_flow(const std::string& id);
  TrafficTotals& traffic(const Located& at, std::int64_t host);
  void write_postings();
  void write_traffic();

  Database& database_;
  std::size_t size_ = 0;
  std::unordered_map<std::string, std::int64_t> terms_;  // by field and value
  std::set<std::int64_t> sessions_;
  std::map<std::int64_t, std::vector<Posting>> postings_;
  std::map<std::string, FlowRow> flows_;
  std::map<TrafficKey, TrafficTotals> seconds_;
  Statement insert_record_{database_, "INSERT OR IGNORE INTO records VALUES(?, ?, ?, ?)"};
  Statement find_term_{database_, "SELECT id FROM terms WHERE field = ? AND value = ?"};
  Statement insert_term_{database_, "INSERT INTO terms(field, value) VALUES(?, ?)"};
  Statement find_flow_{
      database_,
      "SELECT time, record, close, open, host, bytes_out, bytes_in FROM flows WHERE id = ?"};
  Statement insert_session_{
      database_, "INSERT OR IGNORE INTO sessions(session, id, name, started) VALUES(?, ?, ?, ?)"};
  Statement backdate_session_{database_,
                              "UPDATE sessions SET started = min(started, ?) WHERE session = ?"};
  // A session that outlasts a restart or a takeover starts again under its id. The streams of a
  // predecessor and its successor overlap, so the former's records may be read last.
  Statement start_session_{
      database_,
      "UPDATE sessions SET ended = NULL, stream = ?, opening = ? WHERE session = ? AND NOT "
      "ifnull(json_extract(opening, '$.takeover') AND json_extract(opening, '$.time') > ?, 0)"};
  Statement end_session_{
      database_,
      "UPDATE sessions SET ended = ? WHERE session = ? AND NOT ifnull(stream != ? AND "
      "json_extract(opening, '$.takeover') AND json_extract(opening, '$.time') > ?, 0)"};
  Statement relabel_session_{
      database_,
      "UPDATE sessions SET opening = json_set(opening, '$.labels', json(?)) WHERE session = ? AND "
      "json_extract(opening, '$.time') <= ?"};
  Statement insert_label_{database_, "INSERT OR IGNORE INTO labels VALUES(?, ?)"};
};

}  // namespace postern
