// `{type: file, path: PATH}`: a file that something else may rotate.
#include <fcntl.h>
#include <sys/stat.h>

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
  FileSource(std::string path, std::string pointer)
      : path_(std::move(path)), pointer_(std::move(pointer)) {}

  Result<> check() const override {
    auto file = open();
    if (!file) return pass(file);
    return {};
  }

  Task<Result<Fetched>> fetch(Lessee /*lessee*/) override {
    auto file = open();
    if (!file) co_return pass(file);
    if (!pointer_.empty()) co_return read_field(file->get());
    ValueReader reader;
    if (const auto read = reader.read_from(file->get()); !read) {
      co_return fail("cannot read {}: {}", path_, read.error().message);
    }
    co_return Fetched{reader.value(), reread_interval};
  }

 private:
  Result<Fetched> read_field(int file) const {
    auto text = read_all(file, max_json_file_bytes);
    if (!text) return fail("cannot read {}: {}", path_, text.error().message);
    auto value = json_field(*text, pointer_);
    wipe(*text);
    if (!value) return fail("cannot use {}: {}", path_, value.error().message);
    return Fetched{std::move(*value), reread_interval};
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

  std::string path_;
  std::string pointer_;  // to a string in a JSON file; empty for the whole file
};

}  // namespace

MadeSource make_file_source(const SourceSettings& settings, SourceContext& /*context*/) {
  auto path = required_value(settings, "path");
  if (!path) return pass(path);
  const auto pointer = settings.values.find("pointer");
  return std::make_shared<FileSource>(std::move(*path),
                                      pointer != settings.values.end() ? pointer->second : "");
}

}  // namespace postern
