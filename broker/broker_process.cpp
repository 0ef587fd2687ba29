#include "broker/broker_process.hpp"

#include <malloc.h>
#include <sys/prctl.h>

#include <csignal>

#include "broker/audit/notary.hpp"
#include "broker/certificate_authority.hpp"
#include "broker/lease_table.hpp"
#include "broker/sources/jwt.hpp"
#include "broker/ssh/signing.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/ensure.hpp"
#include "proxy/ipc/broker_messages.hpp"
#include "proxy/ipc/health_messages.hpp"
#include "proxy/ipc/lease_messages.hpp"
#include "proxy/net/http/http_client.hpp"
#include "proxy/wire/secrets/sigv4.hpp"

namespace postern {
namespace {

// Whoever ends a session waits for this long.
constexpr std::chrono::seconds session_revocation_wait{2};
// Within the time that the supervisor and its clients wait.
constexpr std::chrono::seconds last_revocation_wait{8};

Result<CertificateAuthority> open_authority(const std::optional<CaLocation>& location) {
  if (!location) return CertificateAuthority::make_in_memory(wall_now());
  const CaFiles files{location->certificate_path, location->key_path};
  return location->create ? CertificateAuthority::load_or_create(files, wall_now())
                          : CertificateAuthority::load(files, wall_now());
}

LeaseTable::Definitions by_name(const std::vector<BrokerCredential>& credentials) {
  LeaseTable::Definitions definitions;
  for (const auto& given : credentials) {
    definitions[given.name] = {given.placeholder_prefix, given.source, given.ttl,
                               given.max_uses,           given.hosts,  given.of_tenant,
                               given.ssh_user,           given.signs};
  }
  return definitions;
}

class Broker {
 public:
  // Each peer can ask only for what is listed here on its own channel.
  Broker(UniqueFd supervisor, UniqueFd proxy)
      : supervisor_(std::move(supervisor), "the supervisor") {
    serve<OpenAuthority>(supervisor_);
    supervisor_.serve<ConfigureBroker>([this](ConfigureBroker message, const Descriptors& /*fds*/) {
      return answer(std::move(message));
    });
    serve<CheckBroker>(supervisor_);
    serve<EnableCredentials>(supervisor_);
    serve<EndLeases>(supervisor_);
    serve<WithdrawCredential>(supervisor_);
    serve<TestCredential>(supervisor_);
    serve<DescribeIssuer>(supervisor_);
    serve<ShowSshHostKeys>(supervisor_);
    serve<ShowGitSigningKey>(supervisor_);
    supervisor_.serve<MeetWorker>(
        [this](MeetWorker /*message*/, Descriptors sockets) { return meet(std::move(sockets)); });
    serve_worker(std::move(proxy));
  }

  // However the supervisor went, what was minted is revoked.
  Task<> run() {
    co_await supervisor_.closed();
    if (leases_) {
      leases_->end_all();
      co_await within(last_revocation_wait, leases_->revoked());
    }
    // The first worker is the last to stop.
    co_await notary_.finish(workers_.front());
  }

 private:
  void serve_worker(UniqueFd socket) {
    Channel& worker = workers_.emplace_back(std::move(socket), "the proxy");
    notary_.serve(worker);
    serve<IssueLeaf>(worker);
    serve<LeaseCredential>(worker);
    serve<GetSshHostKey>(worker);
    serve<ListSshKeys>(worker);
    serve<SignSshLogin>(worker);
    serve<SignGitObject>(worker);
    worker.on<LeaseRejected>([this](const LeaseRejected& message) {
      if (leases_) leases_->reject(message.session_id, message.credential, message.lease_id);
    });
  }

  Task<Result<Done>> meet(Descriptors sockets) {
    if (sockets.size() != 1) co_return fail("a worker has one socket to the broker");
    serve_worker(std::move(sockets.front()));
    co_return Done{};
  }

  template <class Message>
  void serve(Channel& channel) {
    channel.serve<Message>([this](Message message, const Descriptors& /*fds*/) {
      return answer_if_ready(std::move(message));
    });
  }

  template <class Message>
  Task<Result<typename Message::Reply>> answer_if_ready(Message message) {
    if (!leases_) co_return fail("the broker has no settings yet");
    co_return co_await answer(std::move(message));
  }

  Task<Result<CaCertificate>> answer(ConfigureBroker message) {
    notary_.configure(message.audit_directory, message.state_directory, message.audit);
    if (!authority_) {
      auto held = hold_off_resealing(message.state_directory);
      if (!held) co_return pass(held);
      sealing_lock_ = std::move(*held);
      auto opened = open_authority(message.ca);
      if (!opened) co_return pass(opened);
      authority_.emplace(std::move(*opened));
      LeaseJournal journal{[this](Record record) { return notary_.write(std::move(record)); }};
      leases_.emplace(std::move(journal), [this](const LeaseOwner& owner, const Error& why) {
        for (Channel& worker : workers_) {
          worker.notify(CredentialWithdrawn{owner.lessee.id, owner.credential, why.message});
        }
      });
      leases_->context().state_directory = message.state_directory;
      leases_->context().sealer.emplace(message.sealing_key, message.may_create_sealing_key);
    }
    leases_->context().secret_variables.insert(message.secret_variables.begin(),
                                               message.secret_variables.end());
    if (auto defined = leases_->define(by_name(message.credentials)); !defined)
      co_return pass(defined);
    leases_->context().http =
        std::make_shared<HttpClient>(message.network, message.system_root_files);
    leases_->tenant_context().http = std::make_shared<HttpClient>(
        message.network, message.system_root_files, HttpClient::Reach::public_addresses);
    co_return CaCertificate{authority_->trusted_pem()};
  }

  static Task<Result<Done>> answer(CheckBroker /*message*/) { co_return Done{}; }

  Task<Result<Placeholders>> answer(EnableCredentials message) {
    auto placeholders = leases_->enable({message.session_id, message.session}, message.credentials,
                                        message.check_sources, by_name(message.own));
    if (!placeholders) co_return pass(placeholders);
    if (!message.allowance_file.empty()) {
      const auto ledger = std::filesystem::path(message.allowance_file).replace_extension("ledger");
      auto kept = leases_->keep_allowances(message.session_id, message.allowance_file, ledger);
      if (!kept) co_return pass(kept);
    }
    co_return Placeholders{std::move(*placeholders)};
  }

  Task<Result<Done>> answer(EndLeases message) {
    leases_->end(message.session_id);
    co_await within(session_revocation_wait, leases_->revoked(message.session_id));
    co_return Done{};
  }

  Task<Result<CaCertificate>> answer(OpenAuthority message) {
    auto opened = open_authority(message.location);
    if (!opened) co_return pass(opened);
    CaCertificate certificate{opened->trusted_pem()};
    next_ssh_host_key_ = opened->ssh_host_key().public_key();
    if (message.sign) authority_.emplace(std::move(*opened));
    co_return certificate;
  }

  Task<std::optional<std::string>> revocation_failure(std::string session_id,
                                                      std::string credential) {
    auto revoked = co_await within(last_revocation_wait,
                                   leases_->revoked(std::move(session_id), std::move(credential)));
    if (!revoked) co_return "its issuer has not confirmed it yet";
    if (!*revoked) co_return std::move(revoked->error().message);
    co_return std::nullopt;
  }

  Task<Result<Withdrawal>> answer(WithdrawCredential message) {
    for (const auto& id : message.session_ids) leases_->withdraw(id, message.credential);
    Withdrawal withdrawal;
    withdrawal.failure = co_await revocation_failure("", message.credential);
    co_return withdrawal;
  }

  Task<Result<CredentialTrial>> answer(TestCredential message) {
    const Lessee tester{random_id(16), "credential-test"};
    if (auto enabled = leases_->enable(tester, {message.credential}); !enabled)
      co_return pass(enabled);
    auto leased = co_await leases_->lease(tester.id, message.credential);
    leases_->end(tester.id);
    auto failure = co_await revocation_failure(tester.id, "");
    if (leased && message.aws_keys && !sigv4::Keys::parse(leased->value)) {
      leased = fail("it has `aws`, so its source must give ID:SECRET or ID:SECRET:TOKEN");
    }
    if (!leased) co_return fail("credential '{}': {}", message.credential, leased.error().message);
    co_return CredentialTrial{leased->scope, leased->expires, leased->revocable,
                              std::move(failure)};
  }

  Task<Result<IssuerDocuments>> answer(DescribeIssuer message) {
    auto settings = leases_->settings_of(message.credential);
    if (!settings) co_return pass(settings);
    Mint mint{{random_id(16), "credential-jwks"}};
    auto documents = co_await issuer_documents(std::move(*settings), leases_->context(), mint);
    // Its key may have come from an issuer, whose login is of no more use.
    while (!mint.revocations.empty()) {
      const Revocation revocation = std::move(mint.revocations.back());
      mint.revocations.pop_back();
      std::ignore = co_await revocation(mint);
    }
    if (!documents)
      co_return fail("credential '{}': {}", message.credential, documents.error().message);
    co_return documents;
  }

  Task<Result<Leaf>> answer(IssueLeaf message) {
    co_return authority_->issue(message.host, message.public_key_pem, wall_now());
  }

  Task<Result<SshHostKey>> answer(GetSshHostKey /*message*/) {
    SshHostKey key;
    key.private_key.secret = authority_->ssh_host_key().to_text();
    co_return key;
  }

  Task<Result<SshPublicKeys>> answer(ShowSshHostKeys /*message*/) {
    const std::string& current = authority_->ssh_host_key().public_key();
    SshPublicKeys keys;
    keys.lines.push_back(ssh_key::line_of(current));
    if (!next_ssh_host_key_.empty() && next_ssh_host_key_ != current)
      keys.lines.push_back(ssh_key::line_of(next_ssh_host_key_));
    co_return keys;
  }

  Task<Result<SshKeys>> answer(ListSshKeys message) {
    return list_ssh_keys(*leases_, std::move(message));
  }
  Task<Result<SshSignature>> answer(SignSshLogin message) {
    return sign_ssh_login(*leases_, std::move(message));
  }
  Task<Result<SshPublicKeys>> answer(ShowGitSigningKey message) {
    return show_git_signing_key(*leases_, std::move(message));
  }
  Task<Result<GitSignature>> answer(SignGitObject message) {
    return sign_git_object(*leases_, std::move(message));
  }

  Task<Result<Lease>> answer(LeaseCredential message) {
    if (leases_->is_ssh_key(message.session_id, message.credential))
      co_return fail("it is an SSH key, which stays with the broker");
    auto meant = leases_->check_hosts(message.session_id, message.credential, message.hosts);
    if (!meant) co_return pass(meant);
    auto leased = co_await leases_->lease(message.session_id, message.credential);
    if (!leased) co_return pass(leased);
    co_return Lease{
        std::move(leased->id), {std::move(leased->value)}, leased->ask_again_at, leased->ttl_ends};
  }

  UniqueFd sealing_lock_;
  AuditNotary notary_;  // before the leases, which write records as they go
  std::optional<CertificateAuthority> authority_;
  std::string next_ssh_host_key_;  // of the CA that was opened last
  std::optional<LeaseTable> leases_;
  Channel supervisor_;
  std::list<Channel> workers_;
};

}  // namespace

int run_broker_process(UniqueFd supervisor, UniqueFd proxy) {
  ensure(::prctl(PR_SET_DUMPABLE, 0) == 0, "the broker's memory can be closed to other processes");
#ifdef M_PERTURB
  // Secrets pass through parsers and buffers that don't wipe, so all that is freed is overwritten.
  ::mallopt(M_PERTURB, 0xff);
#endif
  std::signal(SIGXFSZ, SIG_IGN);
  Loop loop;
  Broker broker(std::move(supervisor), std::move(proxy));
  loop.run(broker.run());
  return 0;
}

}  // namespace postern
