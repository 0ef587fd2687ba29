// `{type: file, path: PATH}`: a file that something else may rotate.
#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "broker/sources/json_field.hpp"
#include "broker/sources/source.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds reread_interval{2};
constexpr std::size_t max_json_file_bytes = std::size_t{1} << 20U;

class FileSource final : public Source {
 public:
  using Source::Source;

  Result<> check() const override {
    auto file = open();
    if (!file) return pass(file);
    return {};
  }

  Task<Result<Fetched>> fetch(Mint& /*mint*/) override {
    auto file = open();
    if (!file) co_return pass(file);
    if (!pointer_.empty()) co_return read_field(file->get());
    ValueReader reader;
    if (const auto read = reader.read_from(file->get()); !read) {
      co_return fail("cannot read {}: {}", path_, read.error().message);
    }
    co_return Fetched{.value = reader.value(), .fresh_for = reread_interval};
  }

 private:
  Result<Fetched> read_field(int file) const {
    auto text = read_all(file, max_json_file_bytes);
    if (!text) return fail("cannot read {}: {}", path_, text.error().message);
    auto value = json_field(*text, pointer_);
    wipe(*text);
    if (!value) return fail("cannot use {}: {}", path_, value.error().message);
    return Fetched{.value = std::move(*value), .fresh_for = reread_interval};
  }

  // Waiting on a pipe or a device would stop the broker for every session.
  Result<UniqueFd> open() const {
    UniqueFd file(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return fail_errno("cannot read {}", path_);
    if (!S_ISREG(status.st_mode)) {
      return fail("{} is not a regular file; name one, or use a `command` source", path_);
    }
    return file;
  }

  std::string path_ = text("path");
  std::string pointer_ = text("pointer");  // to a string in a JSON file; empty for the whole file
};

constexpr std::array file_keys{SourceKey{"path", KeyKind::path, true},
                               SourceKey{"pointer", KeyKind::text}};

}  // namespace

const SourceType file_type{
    .name = "file", .keys = file_keys, .make = make_as<FileSource>, .reads_host = true};

}  // namespace postern
