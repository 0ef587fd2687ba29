#include "broker/broker_process.hpp"

#include <sys/prctl.h>

#include "broker/authority_messages.hpp"
#include "broker/certificate_authority.hpp"
#include "broker/lease_table.hpp"
#include "broker/messages.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/flow/broker_messages.hpp"

namespace postern {
namespace {

Result<CertificateAuthority> open_authority(const std::optional<CaLocation>& location) {
  if (!location) return CertificateAuthority::make_in_memory(wall_now());
  const CaFiles files{location->certificate_path, location->key_path};
  return location->create ? CertificateAuthority::load_or_create(files, wall_now())
                          : CertificateAuthority::load(files, wall_now());
}

class Broker {
 public:
  // Each peer can ask only for what is listed here on its own channel.
  Broker(UniqueFd supervisor, UniqueFd proxy)
      : supervisor_(std::move(supervisor), "the supervisor"),
        proxy_(std::move(proxy), "the proxy") {
    serve<OpenAuthority>(supervisor_);
    serve<ConfigureBroker>(supervisor_);
    serve<EnableCredentials>(supervisor_);
    serve<EndLeases>(supervisor_);

    serve<IssueLeaf>(proxy_);
    serve<LeaseCredential>(proxy_);
    proxy_.on<LeaseRejected>([this](const LeaseRejected& message) {
      leases_.reject(message.session_id, message.credential, message.lease_id);
    });
  }

  Task<Error> run() { return supervisor_.closed(); }

 private:
  template <class Message>
  void serve(Channel& channel) {
    channel.serve<Message>(
        [this](Message message, const Descriptors& /*fds*/) { return answer(std::move(message)); });
  }

  Task<Result<CaCertificate>> answer(ConfigureBroker message) {
    if (!authority_) {
      auto opened = open_authority(message.ca);
      if (!opened) co_return pass(opened);
      authority_.emplace(std::move(*opened));
    }
    std::map<std::string, CredentialDefinition> definitions;
    for (const auto& credential : message.credentials) {
      definitions[credential.name] = {credential.placeholder_prefix, credential.source};
    }
    if (auto defined = leases_.define(definitions); !defined) co_return pass(defined);
    co_return CaCertificate{authority_->trusted_pem()};
  }

  Task<Result<Placeholders>> answer(EnableCredentials message) {
    auto placeholders = leases_.enable({message.session_id, message.session}, message.credentials,
                                       message.check_sources);
    if (!placeholders) co_return pass(placeholders);
    co_return Placeholders{std::move(*placeholders)};
  }

  Task<Result<Done>> answer(EndLeases message) {
    leases_.end(message.session_id);
    co_return Done{};
  }

  Task<Result<CaCertificate>> answer(OpenAuthority message) {
    auto opened = open_authority(message.location);
    if (!opened) co_return pass(opened);
    CaCertificate certificate{opened->trusted_pem()};
    if (message.sign) authority_.emplace(std::move(*opened));
    co_return certificate;
  }

  Task<Result<Leaf>> answer(IssueLeaf message) {
    if (!authority_) co_return fail("the broker has no CA yet");
    auto leaf = authority_->issue(message.host, message.public_key_pem, wall_now());
    if (!leaf) co_return pass(leaf);
    co_return Leaf{std::move(leaf->chain_pem), leaf->renew_at};
  }

  Task<Result<Lease>> answer(LeaseCredential message) {
    auto leased = co_await leases_.lease(message.session_id, message.credential);
    if (!leased) co_return pass(leased);
    co_return Lease{std::move(leased->id), {std::move(leased->value)}, leased->ask_again_at};
  }

  std::optional<CertificateAuthority> authority_;
  LeaseTable leases_;
  Channel supervisor_;
  Channel proxy_;
};

}  // namespace

int run_broker_process(UniqueFd supervisor, UniqueFd proxy) {
  ensure(::prctl(PR_SET_DUMPABLE, 0) == 0, "the broker's memory can be closed to other processes");
  Loop loop;
  Broker broker(std::move(supervisor), std::move(proxy));
  loop.run(broker.run());
  return 0;
}

}  // namespace postern
