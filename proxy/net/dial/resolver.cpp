#include "proxy/net/dial/resolver.hpp"

// What replaces the older calls came after the release that Debian 12 has.
#define CARES_NO_DEPRECATED
#include <ares.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/net/dial/dns_records.hpp"
#include "proxy/net/dial/system_files.hpp"

namespace postern {
namespace {

using Addresses = std::vector<IpAddress>;

constexpr std::chrono::milliseconds dns_retry_check_time{200};
// A laptop's resolvers change with its network, so an idle channel reads them again after this.
constexpr std::chrono::seconds dns_settings_life{5};

// Sessions' least shares can pass their bound until the next turn, and ids must never run out.
constexpr std::size_t queries_with_ids = limits::all_open_lookups * 3 / 2;

struct Lookup {
  std::optional<int> status;  // c-ares's
  Addresses addresses;
  std::string reply;  // to a query for other records
  Signal finished;
  Holdings::Ref asker = Holdings::current();
  bool is_taken_back = false;  // from its asker, who had more than its share
};

Error lookup_error(int status) {
  return {to_lower(ares_strerror(status))};
}

Addresses addresses_in(const ares_addrinfo* answer) {
  Addresses addresses;
  for (const auto* node = answer->nodes; node != nullptr; node = node->ai_next) {
    if (const auto endpoint = endpoint_of(node->ai_addr)) add_once(addresses, endpoint->address);
  }
  return addresses;
}

// c-ares 1.18 keys its query ids from `rand` if it can't open /dev/urandom, as the proxy can't.
void seed_query_ids() {
  static std::once_flag once;
  std::call_once(once, [] {
    alignas(std::int32_t) static std::array<char, 256> state;
    ::initstate(1, state.data(), state.size());
    constexpr std::size_t header = sizeof(std::int32_t);
    std::ranges::copy(random_bytes(state.size() - header), state.begin() + header);
  });
}

std::vector<std::string> servers_to_ask(const NetworkSettings& settings,
                                        const ResolverFiles& files) {
  std::vector<std::string> servers;
  servers.reserve(settings.dns.size());
  for (const auto& server : settings.dns) servers.push_back(server.to_string());
  if (!servers.empty()) return servers;
  for (const auto& server : files.servers) {
    const auto zone = std::min(server.find('%'), server.size());
    const auto address = IpAddress::parse(std::string_view(server).substr(0, zone));
    if (address) servers.push_back(Endpoint{*address, 53}.to_string() + server.substr(zone));
  }
  return servers;
}

int use_servers(ares_channel channel, std::vector<std::string> servers) {
  if (servers.empty()) return ARES_SUCCESS;
  const int status = ares_set_servers_ports_csv(channel, join(servers, ",").c_str());
  // An older c-ares can't use one that names its interface.
  const auto has_zone = [](const std::string& server) { return server.contains('%'); };
  if (status == ARES_SUCCESS || std::erase_if(servers, has_zone) == 0) return status;
  return use_servers(channel, std::move(servers));
}

}  // namespace

class Resolver::Dns {
 public:
  explicit Dns(std::vector<std::string> servers) : servers_(std::move(servers)) {
    seed_query_ids();
  }
  ~Dns() { channel_.reset(); }

  Task<Result<Addresses>> look_up(std::string name) {
    auto lookup = co_await finish(std::move(name), DnsType::a);
    if (!lookup) co_return pass(lookup);
    const int status = (*lookup)->status.value_or(ARES_ENODATA);
    if (status != ARES_SUCCESS) co_return std::unexpected(lookup_error(status));
    if ((*lookup)->addresses.empty()) co_return fail("it has no address");
    co_return (*lookup)->addresses;
  }

  Task<Result<DnsRecords>> look_up_records(std::string name, DnsType type) {
    auto lookup = co_await finish(std::move(name), type);
    if (!lookup) co_return pass(lookup);
    const int status = (*lookup)->status.value_or(ARES_ENODATA);
    if (status == ARES_SUCCESS) co_return read_dns_records(type, (*lookup)->reply);
    if (status == ARES_ENODATA) co_return DnsRecords();
    if (status == ARES_ENOTFOUND) co_return DnsRecords{DnsStatus::no_such_name};
    co_return std::unexpected(lookup_error(status));
  }

 private:
  using Question = std::pair<std::string, DnsType>;  // `a` stands for both families
  // c-ares calls back exactly once, perhaps after the caller has gone.
  struct Query {
    Dns& dns;
    Question question;
    Charge<Resource::lookups> charge{1};
  };
  struct DnsSocket {
    std::optional<Watch> watch;  // none once c-ares has closed it
    bool wants_writing = false;
    bool has_writer = false;
  };

  Task<Result<std::shared_ptr<Lookup>>> finish(std::string name, DnsType type) {
    const Question question(std::move(name), type);
    while (true) {
      if (auto opened = open(); !opened) co_return pass(opened);
      const auto under_way = open_queries_.find(question);
      auto lookup = under_way != open_queries_.end() ? under_way->second : ask(question);
      if (!lookup) break;
      while (!lookup->status) co_await lookup->finished;
      if (lookup->status != ARES_EDESTRUCTION) co_return lookup;
      if (lookup->is_taken_back && lookup->asker == Holdings::current()) break;
    }
    co_return fail("too many other names are waiting for the resolver");
  }

  // c-ares can withdraw only all queries at once. Those who are within their share ask again.
  void take_back_beyond(std::size_t share) {
    bool any = false;
    for (const auto& [question, lookup] : open_queries_) {
      lookup->is_taken_back =
          lookup->asker && lookup->asker->must_give_up(Resource::lookups, share);
      any = any || lookup->is_taken_back;
    }
    if (any) channel_.reset();
  }

  // Null past the limits. A query counts even when its caller has gone.
  std::shared_ptr<Lookup> ask(const Question& question) {
    const auto* asker = Holdings::current();
    if (open_queries_.size() >= queries_with_ids) return nullptr;
    if (asker != nullptr && (asker->held(Resource::lookups) >= limits::open_lookups ||
                             !asker->may_take(Resource::lookups))) {
      return nullptr;
    }
    auto lookup = open_queries_[question] = std::make_shared<Lookup>();
    const ares_addrinfo_hints hints{
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    auto* query = new Query{*this, question};
    // The sockets that this opens go on to serve every session.
    const Holdings::Scope shared(nullptr);
    const auto& [name, type] = question;
    if (type == DnsType::a) {
      ares_getaddrinfo(channel_.get(), name.c_str(), nullptr, &hints, on_addresses, query);
    } else {
      constexpr int internet_class = 1;
      ares_query(channel_.get(), name.c_str(), internet_class, static_cast<int>(type), on_records,
                 query);
    }
    if (!std::exchange(is_retrying_, true)) jobs_.spawn(retry_while_open());
    if (asker != nullptr && !std::exchange(is_shared_, true)) {
      jobs_.spawn(relieve_shortages(Resource::lookups,
                                    [this](std::size_t share) { take_back_beyond(share); }));
    }
    return lookup;
  }

  Task<> retry_while_open() {
    while (!open_queries_.empty()) {
      co_await sleep_for(dns_retry_check_time);
      if (channel_) ares_process_fd(channel_.get(), ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    }
    is_retrying_ = false;
  }

  Result<> open() {
    if (channel_ && (!open_queries_.empty() || Clock::now() < opened_at_ + dns_settings_life))
      return {};
    channel_.reset();
    ares_options options{};
    options.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES;
    options.timeout = 2000;
    options.tries = 3;
    options.sock_state_cb = on_socket_state;
    options.sock_state_cb_data = this;
    ares_channel made = nullptr;
    int status = ares_init_options(&made, &options,
                                   ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                       ARES_OPT_DOMAINS | ARES_OPT_SOCK_STATE_CB);
    CPtr<ares_channeldata, ares_destroy> channel(made);
    if (status == ARES_SUCCESS) status = use_servers(made, servers_);
    if (status != ARES_SUCCESS) return fail("the resolver can't start: {}", ares_strerror(status));
    channel_ = std::move(channel);
    opened_at_ = Clock::now();
    return {};
  }

  static std::shared_ptr<Lookup> conclude(void* argument, int status) {
    const std::unique_ptr<Query> query(static_cast<Query*>(argument));
    auto lookup = query->dns.open_queries_.extract(query->question).mapped();
    lookup->status = status;
    return lookup;
  }

  static void on_addresses(void* argument, int status, int /*timeouts*/, ares_addrinfo* found) {
    const CPtr<ares_addrinfo, ares_freeaddrinfo> answer(found);
    const auto lookup = conclude(argument, status);
    if (status == ARES_SUCCESS) lookup->addresses = addresses_in(found);
    lookup->finished.notify();
  }

  static void on_records(void* argument, int status, int /*timeouts*/, unsigned char* reply,
                         int size) {
    const auto lookup = conclude(argument, status);
    if (status == ARES_SUCCESS) lookup->reply.assign(reply, reply + size);
    lookup->finished.notify();
  }

  static void on_socket_state(void* argument, ares_socket_t fd, int readable, int writable) {
    Dns& dns = *static_cast<Dns*>(argument);
    auto& socket = dns.sockets_[fd];
    if (readable == 0 && writable == 0) {
      if (socket) socket->watch.reset();
      dns.sockets_.erase(fd);
      return;
    }
    if (!socket) {
      socket = std::make_shared<DnsSocket>();
      socket->watch.emplace(fd);
      dns.jobs_.spawn(dns.read_answers(fd, socket));
    }
    socket->wants_writing = writable != 0;
    if (socket->wants_writing && !std::exchange(socket->has_writer, true)) {
      dns.jobs_.spawn(dns.write_queries(fd, socket));
    }
  }

  Task<> read_answers(int fd, std::shared_ptr<DnsSocket> socket) {
    while (socket->watch) {
      co_await socket->watch->readable();
      if (socket->watch) ares_process_fd(channel_.get(), fd, ARES_SOCKET_BAD);
    }
  }

  Task<> write_queries(int fd, std::shared_ptr<DnsSocket> socket) {
    while (socket->watch && socket->wants_writing) {
      co_await socket->watch->writable();
      if (socket->watch) ares_process_fd(channel_.get(), ARES_SOCKET_BAD, fd);
    }
    socket->has_writer = false;
  }

  std::vector<std::string> servers_;
  std::map<int, std::shared_ptr<DnsSocket>> sockets_;
  std::map<Question, std::shared_ptr<Lookup>> open_queries_;
  bool is_retrying_ = false;
  bool is_shared_ = false;  // by sessions
  Clock::time_point opened_at_;
  Jobs jobs_;
  CPtr<ares_channeldata, ares_destroy> channel_;
};

Resolver::Resolver(const NetworkSettings& settings, std::optional<ResolverFiles> files)
    : reads_files_(!files),
      fixed_(settings.hosts),
      files_(std::move(files).value_or(ResolverFiles())),
      dns_(std::make_unique<Dns>(servers_to_ask(settings, files_))) {}

Resolver::~Resolver() = default;

std::optional<Addresses> Resolver::known_addresses(const Host& host) const {
  if (const auto* literal = host.address()) return Addresses{*literal};
  const auto fixed = fixed_.find(host.name()->to_string());
  if (fixed == fixed_.end() || fixed->second.empty()) return std::nullopt;
  return fixed->second;
}

std::optional<Addresses> Resolver::listed_addresses(const Host& host) const {
  if (auto known = known_addresses(host)) return known;
  if (auto listed = files_.addresses_of(host.to_string()); !listed.empty()) return listed;
  return std::nullopt;
}

Task<Result<Addresses>> Resolver::resolve(Host host) {
  auto found = co_await resolve_among(std::move(host), std::vector<Host>());
  if (!found) co_return pass(found);
  co_return std::move(found->addresses);
}

Task<Result<Resolver::Found>> Resolver::resolve_among(Host host, std::vector<Host> full_names) {
  if (auto listed = listed_addresses(host)) co_return Found{std::move(*listed), std::move(host)};
  full_names.insert(host.to_string().contains('.') ? full_names.begin() : full_names.end(), host);
  auto found =
      co_await within(limits::lookup_time, first_found(std::move(full_names), std::move(host)));
  if (!found) co_return fail("the resolver did not answer");
  co_return std::move(*found);
}

// The error is that of `host` itself.
Task<Result<Resolver::Found>> Resolver::first_found(std::vector<Host> candidates, Host host) {
  Error error;
  for (Host& candidate : candidates) {
    if (auto listed = candidate == host ? std::nullopt : listed_addresses(candidate)) {
      co_return Found{std::move(*listed), std::move(candidate)};
    }
    auto addresses = co_await dns_->look_up(candidate.to_string());
    if (addresses) co_return Found{std::move(*addresses), std::move(candidate)};
    if (candidate == host) error = addresses.error();
  }
  co_return std::unexpected(error);
}

Task<Result<Addresses>> Resolver::search(Host host) {
  if (auto known = known_addresses(host)) co_return std::move(*known);
  std::optional<ResolverFiles> own;
  if (reads_files_) {
    own = read_resolver_files().value_or(ResolverFiles());
    if (auto listed = own->addresses_of(host.to_string()); !listed.empty()) co_return listed;
  }
  std::vector<Host> full_names;
  for (const Hostname& domain : own ? own->search : files_.search) {
    if (auto name = completed_by(*host.name(), domain)) full_names.emplace_back(std::move(*name));
  }
  auto found = co_await resolve_among(std::move(host), std::move(full_names));
  if (!found) co_return pass(found);
  co_return std::move(found->addresses);
}

Task<Result<DnsRecords>> Resolver::records(std::string name, DnsType type) {
  auto found = co_await within(limits::lookup_time, dns_->look_up_records(std::move(name), type));
  if (!found) co_return fail("the resolver did not answer");
  co_return std::move(*found);
}

}  // namespace postern
