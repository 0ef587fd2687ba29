// Where a credential's value comes from. Each type of source is one file of this directory.
#pragma once

#include <memory>
#include <set>

#include "broker/source_settings.hpp"
#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"
#include "proxy/core/time.hpp"
#include "proxy/net/task.hpp"

namespace postern {

// The session that a value is for.
struct Lessee {
  std::string id;
  std::string name;
};

struct Fetched {
  Secret value;
  // When to fetch it again. Without one it is kept until an origin rejects it.
  std::optional<std::chrono::milliseconds> fresh_for;
};

// Errors go to the sandbox and the log, so they never hold anything that the source read.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  // Fails if the source plainly can't work. It is quick, and runs and mints nothing.
  virtual Result<> check() const = 0;
  // May be running for several sessions at once, and may be cancelled.
  virtual Task<Result<Fetched>> fetch(Lessee lessee) = 0;
};

// What all sources share. It outlives them.
struct SourceContext {
  std::set<std::string, std::less<>> secret_variables;  // kept from every child process
  std::chrono::milliseconds time_limit = std::chrono::seconds(30);
};

using MadeSource = Result<std::shared_ptr<Source>>;

MadeSource make_source(const SourceSettings& settings, SourceContext& context);

// For `make_source`, and the sources themselves.

MadeSource make_env_source(const SourceSettings& settings, SourceContext& context);
MadeSource make_file_source(const SourceSettings& settings, SourceContext& context);
MadeSource make_command_source(const SourceSettings& settings, SourceContext& context);

Result<std::string> required_value(const SourceSettings& settings, const std::string& key);

// Gathers a value from a descriptor, in memory that never moves and is wiped.
class ValueReader {
 public:
  ValueReader();
  ValueReader(const ValueReader&) = delete;
  ValueReader& operator=(const ValueReader&) = delete;
  ~ValueReader() { wipe(bytes_); }

  // Takes what can be read without waiting, and tells whether that was the end.
  Result<bool> read_from(int fd);
  // Without a byte order mark or the line ends that follow it.
  Secret value() const;

 private:
  std::string bytes_;
  std::size_t size_ = 0;
};

}  // namespace postern
