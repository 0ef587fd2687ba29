// The tables of `index.sqlite`. An index of another version is thrown away and built again.
#pragma once

#include <array>
#include <cstdint>

namespace postern::audit_schema {

inline constexpr int version = 3;

// A `record` says where a line is: the id of its file above these bits, and its offset in them.
inline constexpr unsigned offset_bits = 36;

// Traffic is summed by hour, minute and second, so any span of time takes few rows.
inline constexpr std::array<std::int64_t, 3> steps_ms{3'600'000, 60'000, 1000};

// Times are milliseconds since the epoch. `session` and `host` are ids of terms. `postings` lists
// each term's records in order of time, which serves every filter and takes several values a field.
inline constexpr const char* tables = R"(
CREATE TABLE files(id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, stream TEXT,
  first_seq INT, size INT, modified INT, offset INT DEFAULT 0, last_line_offset INT DEFAULT 0,
  last_line_hash TEXT, records INT DEFAULT 0, unreadable INT DEFAULT 0, first_time INT,
  last_time INT);
CREATE TABLE records(time INT, record INT, session INT, path TEXT, PRIMARY KEY(time, record))
  WITHOUT ROWID;
CREATE TABLE terms(id INTEGER PRIMARY KEY, field INT, value TEXT, uses INT DEFAULT 0,
  UNIQUE(field, value));
CREATE TABLE postings(term INT, time INT, record INT, PRIMARY KEY(term, time, record))
  WITHOUT ROWID;
CREATE TABLE flows(id TEXT PRIMARY KEY, time INT, record INT, close INT, open INT, host INT,
  bytes_out INT, bytes_in INT) WITHOUT ROWID;
CREATE INDEX open_flows ON flows(time) WHERE open;
CREATE TABLE traffic(step INT, time INT, session INT, host INT, file INT, allowed INT, denied INT,
  evasions INT, bytes_out INT, bytes_in INT, tokens_in INT, tokens_out INT, tokens_cached INT,
  tokens_cache_write INT, PRIMARY KEY(step, time, session, host, file)) WITHOUT ROWID;
CREATE TABLE sessions(session INTEGER PRIMARY KEY, id TEXT UNIQUE, name TEXT, started INT,
  ended INT, stream TEXT, opening TEXT);
CREATE INDEX sessions_by_name ON sessions(name);
CREATE INDEX sessions_by_time ON sessions(started);
CREATE TABLE labels(label TEXT, session INT, PRIMARY KEY(label, session)) WITHOUT ROWID;
)";

inline constexpr std::array table_names{"files", "records", "terms",    "postings",
                                        "flows", "traffic", "sessions", "labels"};

}  // namespace postern::audit_schema
