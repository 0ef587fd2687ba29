#include "app/audit/index/database.hpp"

#include "proxy/core/encoding.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr int index_lock_patience_ms = 10 * 60 * 1000;

}  // namespace

Statement::Statement(Database& database, std::string_view sql) : database_(database) {
  if (database_.failed()) return;
  sqlite3_stmt* prepared = nullptr;
  database_.check(sqlite3_prepare_v2(database_.connection_.get(), sql.data(),
                                     static_cast<int>(sql.size()), &prepared, nullptr));
  statement_.reset(prepared);
}

bool Statement::step() {
  if (statement_ == nullptr || database_.failed()) return false;
  const int status = sqlite3_step(statement_.get());
  database_.check(status);
  return status == SQLITE_ROW;
}

void Statement::reset() {
  sqlite3_reset(statement_.get());
}

bool Statement::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

std::int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string Statement::text(int column) const {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(statement_.get(), column));
  if (bytes == nullptr) return {};
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::bind(int index, std::string_view value) {
  if (statement_ == nullptr) return;
  database_.check(sqlite3_bind_text(statement_.get(), index, value.empty() ? "" : value.data(),
                                    static_cast<int>(value.size()),
                                    SQLITE_TRANSIENT));  // NOLINT(performance-no-int-to-ptr)
}

void Statement::bind_integer(int index, std::int64_t value) {
  if (statement_ != nullptr) database_.check(sqlite3_bind_int64(statement_.get(), index, value));
}

Database::Database(const std::filesystem::path& path) {
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(
      path.c_str(), &opened,
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW,
      nullptr);
  connection_.reset(opened);
  check(status);
  if (failed()) return;
  sqlite3_busy_timeout(connection_.get(), index_lock_patience_ms);
  // The file may have come with a log from elsewhere.
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  for (const int feature : {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_TRIGGER,
                            SQLITE_DBCONFIG_ENABLE_VIEW}) {
    sqlite3_db_config(connection_.get(), feature, 0, nullptr);
  }
}

void Database::execute(const std::string& sql) {
  if (!failed()) check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

std::int64_t Database::integer(std::string_view sql) {
  Statement statement(*this, sql);
  return statement.step() ? statement.integer(0) : 0;
}

std::int64_t Database::last_row_id() const {
  return sqlite3_last_insert_rowid(connection_.get());
}

void Database::check(int status) {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE || failure_) return;
  damaged_ = status == SQLITE_CORRUPT || status == SQLITE_NOTADB;
  failure_ = Error{printable(sqlite3_errmsg(connection_.get()))};
}

Result<> Database::take_failure() {
  if (!failure_) return {};
  if (connection_) sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return std::unexpected(*std::exchange(failure_, std::nullopt));
}

std::string sql_text(std::string_view text) {
  return fmt::format("CAST(x'{}' AS TEXT)", to_hex(text));
}

}  // namespace postern
