#pragma once

#include <memory>

#include "proxy/io/task.hpp"
#include "proxy/policy/settings.hpp"
#include "proxy/wire/resolver_files.hpp"

namespace postern {

// Turns names into addresses: by `network.hosts`, then /etc/hosts, then DNS. No search domain is
// ever added, so the name that is asked about is the name that was judged.
class Resolver {
 public:
  // A process that can open the system's files needs no `files`.
  explicit Resolver(const NetworkSettings& settings, ResolverFiles files = {});
  ~Resolver();

  // The addresses of a literal or of a name in `network.hosts`.
  std::optional<std::vector<IpAddress>> known_addresses(const Host& host) const;
  // Gives at least one address, within `limits::lookup_time`.
  Task<Result<std::vector<IpAddress>>> resolve(Host host);

 private:
  class Dns;
  std::map<std::string, std::vector<IpAddress>> fixed_;
  ResolverFiles files_;
  std::unique_ptr<Dns> dns_;
};

}  // namespace postern
