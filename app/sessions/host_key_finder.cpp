#include "app/sessions/host_key_finder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/off_loop.hpp"

namespace postern {
namespace {

constexpr std::size_t largest_known_hosts = std::size_t{16} << 20U;

// A file that can't be read could revoke a key, so it is never skipped. The sandbox sees the error,
// which therefore has no path.
Result<KnownHostKeys> read_host_keys(const HostKeySources& sources,
                                     const Destination& destination) {
  std::string text = sources.lines;
  for (const auto& path : sources.usual_files ? usual_known_hosts() : sources.files) {
    if (sources.usual_files && is_missing(path)) continue;
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) return fail_errno("cannot read known_hosts");
    if (!S_ISREG(status.st_mode)) return fail("known_hosts is not a regular file");
    const auto content = read_all(file.get(), largest_known_hosts);
    if (!content) return fail("cannot read known_hosts: {}", content.error().message);
    text.append(without_byte_order_mark(*content)) += '\n';
  }
  return find_host_keys(text, destination);
}

}  // namespace

HostKeyFinder::HostKeyFinder(SessionTable& table, const Provisions& provisions, ProxyWorkers& proxy)
    : table_(table), provisions_(provisions) {
  proxy.serve<FindHostKeys>([this](FindHostKeys request, const Descriptors& /*fds*/) {
    return find(std::move(request));
  });
}

Task<Result<KnownHostKeys>> HostKeyFinder::find(FindHostKeys request) {
  // One thread at a time, however many commands there are.
  while (is_reading_) co_await reading_ended_;
  const SupervisedSession* session = table_.find(request.session_id);
  const auto* credential =
      session != nullptr ? provisions_.terms_of(*session).credential(request.credential) : nullptr;
  if (credential == nullptr) co_return fail("the session no longer has that credential");
  const Destination destination{request.host, static_cast<std::uint16_t>(request.port)};
  std::function<Result<KnownHostKeys>()> work = [sources = credential->host_keys, destination] {
    return read_host_keys(sources, destination);
  };
  is_reading_ = true;
  auto keys = co_await off_loop(std::move(work));
  is_reading_ = false;
  reading_ended_.notify();
  co_return keys;
}

}  // namespace postern
