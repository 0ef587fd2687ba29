#include "proxy/flow/ssh/ssh.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/flow/denial.hpp"
#include "proxy/flow/peek.hpp"
#include "proxy/flow/ssh/command.hpp"
#include "proxy/ipc/ssh_messages.hpp"
#include "proxy/wire/ssh/farewell.hpp"

namespace postern {
namespace {

// Nearly every client speaks first, and what it says chooses the ciphers.
constexpr std::chrono::milliseconds ssh_banner_patience{500};

Task<Verdict<>> serve_ssh_client(Connection& connection, SshClient& client) {
  const GetSshHostKey request;
  auto pending = connection.live().broker.call(request);
  const auto key = co_await within(limits::handshake_time, std::move(pending));
  if (!key || !*key) {
    co_return refuse(Reason::credential_unavailable, "no host key: {}",
                     key ? key->error().message : "the broker does not answer");
  }
  co_return co_await client.serve((*key)->private_key.secret, connection.session().parting());
}

// Gives the text for the client.
std::string log_lack_of_ssh_rule(Connection& connection, const Destination& destination,
                                 const Refusal* refused) {
  Refusal refusal{Reason::protocol_mismatch,
                  "this is not HTTP, and no rule allows another protocol"};
  if (refused != nullptr) refusal = *refused;
  const auto logs_in = [&destination](const SessionCredential& credential) {
    return credential.scope.login == Login::ssh &&
           credential.standing != CredentialStanding::absent &&
           any_rule_names(credential.scope.hosts, destination);
  };
  const bool has_key = std::ranges::any_of(*connection.session().credentials(), logs_in);
  if (refused == nullptr || !refusal.suggestion.empty()) {
    const HostPattern host{destination.host, false, destination.port};
    refusal.suggestion = describe(Rule{host, has_key ? Protocol::ssh : Protocol::tcp});
  }
  Flow flow = connection.begin_tunnel(destination);
  refusal = flow.refuse(std::move(refusal));
  auto text = denial_text(flow.attempt(), refusal);
  if (!has_key && !refusal.suggestion.empty()) {
    text += "For git with the key outside, use `protocol: ssh` and a credential.\n";
  }
  return text;
}

}  // namespace

Task<> serve_ssh(Connection& connection, std::unique_ptr<Stream> stream, Destination destination) {
  connection.confirm(*stream);
  const auto opening = co_await peek_opening(*stream, ssh_banner_patience);
  if (opening == Opening::need_more) co_return;
  const bool speaks_ssh = !opening || opens_as_ssh(*stream);
  SshClient client(std::move(stream), [&](SshChannel& channel, const SshRequest& request) {
    return handle_ssh_request(connection, destination, channel, request);
  });
  Verdict<> served = refuse(Reason::protocol_mismatch, "the rule is for SSH, which this is not");
  if (speaks_ssh) served = co_await serve_ssh_client(connection, client);
  std::string farewell;
  if (!served) {
    Flow flow =
        connection.begin_request(Attempt{.destination = destination, .protocol = Protocol::ssh});
    const Refusal refusal = flow.refuse(served.error());
    farewell = denial_text(flow.attempt(), refusal);
  }
  co_await client.close(std::move(farewell));
}

bool opens_as_ssh(Stream& client) {
  return client.input().view().starts_with("SSH-");
}

Task<> refuse_ssh(Connection& connection, std::unique_ptr<Stream> stream, Destination destination,
                  const Refusal* refused) {
  stream->send(ssh_farewell(log_lack_of_ssh_rule(connection, destination, refused)));
  co_await stream->close_gracefully();
}

}  // namespace postern
