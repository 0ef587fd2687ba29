#pragma once

#include <memory>

#include "proxy/io/task.hpp"
#include "proxy/policy/settings.hpp"
#include "proxy/wire/dns.hpp"
#include "proxy/wire/resolver_files.hpp"

namespace postern {

// Turns names into addresses: by `network.hosts`, then /etc/hosts, then DNS. A search domain is
// added only where the caller says, so the name that is asked about is one that was judged.
class Resolver {
 public:
  // A process that can open the system's files needs no `files`.
  explicit Resolver(const NetworkSettings& settings, std::optional<ResolverFiles> files = {});
  ~Resolver();

  // The addresses of a literal or of a name in `network.hosts`.
  std::optional<std::vector<IpAddress>> known_addresses(const Host& host) const;
  // Gives at least one address, within `limits::lookup_time`.
  Task<Result<std::vector<IpAddress>>> resolve(Host host);

  struct Found {
    std::vector<IpAddress> addresses;
    Host host;  // whose they are
  };
  // The first of `host` and its `full_names` that has an address. A name with no dot comes last,
  // unless it needs no query.
  Task<Result<Found>> resolve_among(Host host, std::vector<Host> full_names);
  // With every search domain, for a name that the operator gave.
  Task<Result<std::vector<IpAddress>>> search(Host host);

  Task<Result<DnsRecords>> records(std::string name, DnsType type);

  // None in a process that reads them itself.
  const ResolverFiles& files() const { return files_; }

 private:
  class Dns;
  std::optional<std::vector<IpAddress>> listed_addresses(const Host& host) const;
  Task<Result<Found>> first_found(std::vector<Host> candidates, Host host);

  bool reads_files_;
  std::map<std::string, std::vector<IpAddress>> fixed_;
  ResolverFiles files_;
  std::unique_ptr<Dns> dns_;
};

}  // namespace postern
