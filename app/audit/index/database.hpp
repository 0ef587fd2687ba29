// The little of SQLite that the index needs.
#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/result.hpp"
#include "proxy/core/time.hpp"

namespace postern {

class Database;

// After a failure, statements give no rows and do nothing, until `Database::take_failure`.
class Statement {
 public:
  Statement(Database& database, std::string_view sql);

  // Starts over, with these integers and strings for the `?`s.
  template <class... Values>
  Statement& with(const Values&... values) {
    reset();
    [[maybe_unused]] int index = 0;
    (bind(++index, values), ...);
    return *this;
  }
  // True while there is a row.
  bool step();
  void reset();

  bool is_null(int column) const;
  std::int64_t integer(int column) const;
  std::uint64_t count(int column) const { return static_cast<std::uint64_t>(integer(column)); }
  WallTime time(int column) const { return WallTime(std::chrono::milliseconds(integer(column))); }
  std::string text(int column) const;

 private:
  template <std::integral Integer>
  void bind(int index, Integer value) {
    bind_integer(index, static_cast<std::int64_t>(value));
  }
  void bind(int index, std::string_view value);
  void bind_integer(int index, std::int64_t value);

  Database& database_;
  CPtr<sqlite3_stmt, sqlite3_finalize> statement_;
};

class Database {
 public:
  // An empty path makes a temporary one.
  explicit Database(const std::filesystem::path& path);

  void execute(const std::string& sql);
  // The first column of the first row, or 0.
  std::int64_t integer(std::string_view sql);
  std::int64_t last_row_id() const;

  bool failed() const { return failure_.has_value(); }
  // The file is no database, or a broken one.
  bool damaged() const { return damaged_; }
  // Gives the first failure since the last call, and rolls back what that left open.
  Result<> take_failure();

 private:
  friend class Statement;
  void check(int status);

  CPtr<sqlite3, sqlite3_close_v2> connection_;
  std::optional<Error> failure_;
  bool damaged_ = false;
};

// Any bytes, as an SQL expression.
std::string sql_text(std::string_view text);

}  // namespace postern
