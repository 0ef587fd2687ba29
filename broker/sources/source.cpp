#include "broker/sources/source.hpp"

#include <unistd.h>

#include <array>

#include "proxy/core/limits.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct SourceType {
  std::string_view name;
  MadeSource (*make)(const SourceSettings&, SourceContext&);
};

constexpr std::array source_types{
    SourceType{"env", make_env_source},
    SourceType{"file", make_file_source},
    SourceType{"command", make_command_source},
};

constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
// For a byte order mark and line ends around a value of the greatest length.
constexpr std::size_t trimmed_bytes = 16;

}  // namespace

MadeSource make_source(const SourceSettings& settings, SourceContext& context) {
  std::vector<std::string> known;
  for (const auto& type : source_types) {
    if (type.name == settings.type) return type.make(settings, context);
    known.emplace_back(type.name);
  }
  return fail("there is no source of type '{}'; use one of {}", printable(settings.type),
              join(known, ", "));
}

Result<std::string> required_value(const SourceSettings& settings, const std::string& key) {
  const auto found = settings.values.find(key);
  if (found == settings.values.end() || found->second.empty()) {
    return fail("a source of type {} needs `{}`", settings.type, key);
  }
  return found->second;
}

ValueReader::ValueReader() : bytes_(limits::secret_bytes + trimmed_bytes, '\0') {}

Result<bool> ValueReader::read_from(int fd) {
  while (size_ < bytes_.size()) {
    const auto got = ::read(fd, bytes_.data() + size_, bytes_.size() - size_);
    if (got == 0) return true;
    if (got > 0) {
      size_ += static_cast<std::size_t>(got);
    } else if (errno == EAGAIN) {
      return false;
    } else if (errno != EINTR) {
      return fail("{}", std::generic_category().message(errno));
    }
  }
  return fail("it is longer than {} bytes", limits::secret_bytes);
}

Secret ValueReader::value() const {
  std::string_view text(bytes_.data(), size_);
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  while (text.ends_with('\n') || text.ends_with('\r')) text.remove_suffix(1);
  return Secret(text);
}

}  // namespace postern
