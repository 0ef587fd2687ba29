// Where a credential's value comes from. Each type of source is one file of this directory.
#pragma once

#include <filesystem>
#include <memory>
#include <set>

#include "broker/sealing.hpp"
#include "broker/source_schema.hpp"
#include "broker/sources/mint.hpp"
#include "broker/sources/types.hpp"

namespace postern {

class HttpClient;
class UnsavedTokens;

// What all sources share. It outlives them.
struct SourceContext {
  std::set<std::string, std::less<>> secret_variables;              // kept from every child process
  std::chrono::milliseconds time_limit = std::chrono::seconds(30);  // of a command or a lock
  std::shared_ptr<HttpClient> http;  // replaced by a reload, so a call keeps a copy
  std::optional<Sealer> sealer;
  std::filesystem::path state_directory;
  std::shared_ptr<UnsavedTokens> unsaved_tokens;  // null until there is one
};

// Errors go to the sandbox and the log, so they never hold anything that the source read.
class Source : public std::enable_shared_from_this<Source> {
 public:
  // The settings have passed `check_source`.
  Source(SourceSettings settings, SourceContext& context);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  const SourceSettings& settings() const { return settings_; }
  // Whether a fetch may have an issuer make something, and so is not to be cancelled.
  bool calls_issuer() const;

  // Fails if the source plainly can't work. It is quick, and runs and mints nothing.
  virtual Result<> check() const;
  // May be running for several sessions at once.
  virtual Task<Result<Fetched>> fetch(Mint& mint) = 0;
  // The value of a key that holds a source or text. It is empty if the key is not set.
  Task<Result<Secret>> input(Mint& mint, std::string key) const;

 protected:
  SourceContext& context() const { return context_; }
  bool has(std::string_view key) const { return has_key(settings_, key); }
  std::string text(const std::string& key, std::string_view otherwise = {}) const {
    return text_at(settings_, key, otherwise);
  }

 private:
  SourceSettings settings_;
  SourceContext& context_;
  std::map<std::string, std::shared_ptr<Source>> inputs_;
};

Result<std::shared_ptr<Source>> make_source(const SourceSettings& settings, SourceContext& context);

// For the sources themselves.

struct SourceType {
  std::string_view name;
  std::span<const SourceKey> keys;
  std::shared_ptr<Source> (*make)(const SourceSettings&, SourceContext&);
  // What the keys alone can't say, such as which go together.
  SourceCheck (*check)(const SourceSettings&) = nullptr;
  // How long a value lasts, in words. Null for a secret that is stored.
  std::string (*lifetime)(const SourceSettings&) = nullptr;
  bool reads_host = false;  // so no tenant may use it
};

#define POSTERN_DECLARE_SOURCE_TYPE(name) extern const SourceType name##_type;
POSTERN_SOURCE_TYPES(POSTERN_DECLARE_SOURCE_TYPE)

const SourceType* find_source_type(std::string_view name);

// What the `lifetime` key says, or `usual`.
std::chrono::seconds lifetime_at(const SourceSettings& settings, std::chrono::seconds usual);
// The same, in the words of `SourceType::lifetime`.
std::string minted_for(const SourceSettings& settings, std::chrono::seconds usual);

template <class Kind>
std::shared_ptr<Source> make_as(const SourceSettings& settings, SourceContext& context) {
  return std::make_shared<Kind>(settings, context);
}

template <class... Args>
std::unexpected<SourceProblem> bad_key(std::string_view key, fmt::format_string<Args...> format,
                                       Args&&... args) {
  return std::unexpected(
      SourceProblem{std::string(key), fmt::format(format, std::forward<Args>(args)...)});
}

// Refuses settings that have `key` without `needed`.
SourceCheck check_goes_with(const SourceSettings& settings, std::string_view key,
                            std::string_view needed);
SourceCheck check_exactly_one(const SourceSettings& settings, const std::vector<std::string>& keys);

// Without a byte order mark or the line ends that follow it.
Secret value_in_text(std::string_view text);

// Gathers a value from a descriptor, in memory that never moves and is wiped.
class ValueReader {
 public:
  ValueReader();
  ValueReader(const ValueReader&) = delete;
  ValueReader& operator=(const ValueReader&) = delete;
  ~ValueReader() { wipe(bytes_); }

  // Takes what can be read without waiting, and tells whether that was the end.
  Result<bool> read_from(int fd);
  // As `value_in_text` gives it.
  Secret value() const;

 private:
  std::string bytes_;
  std::size_t size_ = 0;
};

}  // namespace postern
