// `{type: file, path: PATH}`: a file that something else may rotate.
#include <fcntl.h>
#include <sys/stat.h>

#include "broker/sources/source.hpp"
#include "proxy/core/unique_fd.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds reread_interval{2};

class FileSource final : public Source {
 public:
  explicit FileSource(std::string path) : path_(std::move(path)) {}

  Result<> check() const override {
    auto file = open();
    if (!file) return pass(file);
    return {};
  }

  Task<Result<Fetched>> fetch(Lessee /*lessee*/) override {
    auto file = open();
    if (!file) co_return pass(file);
    ValueReader reader;
    if (const auto read = reader.read_from(file->get()); !read) {
      co_return fail("cannot read {}: {}", path_, read.error().message);
    }
    co_return Fetched{reader.value(), reread_interval};
  }

 private:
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
};

}  // namespace

MadeSource make_file_source(const SourceSettings& settings, SourceContext& /*context*/) {
  auto path = required_value(settings, "path");
  if (!path) return pass(path);
  return std::make_shared<FileSource>(std::move(*path));
}

}  // namespace postern
