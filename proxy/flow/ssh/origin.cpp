#include "proxy/flow/ssh/origin.hpp"

#include <libssh/server.h>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr const char* ciphers_for_origins =
    "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes128-ctr,"
    "aes256-ctr";

// Only those of the keys on record, or a server with several could show another. None uses SHA-1.
std::string host_key_algorithms(const KnownHostKeys& known) {
  std::vector<std::string> algorithms;
  for (const std::string_view type : {"ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384",
                                      "ecdsa-sha2-nistp521", "ssh-rsa"}) {
    const auto has_type = [type](const std::string& key) { return type_of_ssh_key(key) == type; };
    if (std::ranges::none_of(known.trusted, has_type)) continue;
    algorithms.emplace_back(type == "ssh-rsa" ? "rsa-sha2-512,rsa-sha2-256" : type);
  }
  return join(algorithms, ",");
}

constexpr std::string_view changed_key_cure =
    "if its owner has changed the key, replace it in known_hosts outside the sandbox";

}  // namespace

Verdict<> check_host_is_known(const KnownHostKeys& known, const Destination& destination) {
  if (!host_key_algorithms(known).empty()) return {};
  return refuse(
      Reason::host_key_failed,
      "{} of {}; outside the sandbox, check the key and add it to known_hosts, as a first "
      "`ssh -p {} {}` does",
      known.revoked.empty() ? "known_hosts has no host key" : "known_hosts revokes the host key",
      destination.to_string(), destination.port, destination.host.to_string());
}

Task<Verdict<std::unique_ptr<SshOrigin>>> SshOrigin::verify(std::unique_ptr<Stream> stream,
                                                            const KnownHostKeys& known,
                                                            const std::string& user) {
  std::unique_ptr<SshOrigin> origin(new SshOrigin(std::move(stream)));
  SshLink& link = origin->link_;
  const auto started = link.start([&](int fd) { return origin->connect(fd, known, user); });
  if (!started)
    co_return refuse(Reason::origin_failed, "cannot start SSH: {}", started.error().message);
  auto call = [&link] { return ssh_connect(link.session()); };
  const int status = co_await link.finish(call);
  if (status != SSH_OK && link.error().contains("host key algo")) {
    co_return refuse(Reason::host_key_failed, "the origin has no host key of a type on record; {}",
                     changed_key_cure);
  }
  if (status != SSH_OK) {
    co_return refuse(Reason::origin_failed, "SSH's handshake with the origin failed: {}",
                     link.error());
  }
  if (auto checked = origin->check_host_key(known); !checked) co_return pass(checked);
  co_return origin;
}

bool SshOrigin::connect(int fd, const KnownHostKeys& known, const std::string& user) {
  ssh_session session = link_.session();
  const auto set = [session](ssh_options_e option, const void* value) {
    return ssh_options_set(session, option, value) == SSH_OK;
  };
  // The origin may open no channel and ask for nothing.
  ssh_set_message_callback(session, [](ssh_session, ssh_message, void*) { return 1; }, nullptr);
  const bool reads_config = false;
  const char* no_file = "/dev/null";
  return set(SSH_OPTIONS_PROCESS_CONFIG, &reads_config) && set(SSH_OPTIONS_SSH_DIR, no_file) &&
         set(SSH_OPTIONS_KNOWNHOSTS, no_file) && set(SSH_OPTIONS_GLOBAL_KNOWNHOSTS, no_file) &&
         set(SSH_OPTIONS_HOST, "origin") && set(SSH_OPTIONS_USER, user.c_str()) &&
         set(SSH_OPTIONS_HOSTKEYS, host_key_algorithms(known).c_str()) &&
         set(SSH_OPTIONS_CIPHERS_C_S, ciphers_for_origins) &&
         set(SSH_OPTIONS_CIPHERS_S_C, ciphers_for_origins) && set(SSH_OPTIONS_FD, &fd) &&
         ssh_connect(session) != SSH_ERROR;
}

Verdict<> SshOrigin::check_host_key(const KnownHostKeys& known) {
  ssh_key shown = nullptr;
  ssh_get_server_publickey(link_.session(), &shown);
  const CPtr<ssh_key_struct, ssh_key_free> key(shown);
  char* exported = nullptr;
  if (key) ssh_pki_export_pubkey_base64(key.get(), &exported);
  const CPtr<char, ssh_string_free_char> owned(exported);
  const std::string text = owned ? owned.get() : "";
  if (!text.empty() && is_among(known.trusted, text)) return {};
  return refuse(Reason::host_key_failed,
                "the origin's host key {} is {}, so somebody may be posing as it; {}",
                fingerprint_of_ssh_key(text),
                is_among(known.revoked, text) ? "revoked" : "not the one on record",
                changed_key_cure);
}

Task<Verdict<>> SshOrigin::run(std::string command, std::string git_protocol) {
  ssh_channel made = ssh_channel_new(link_.session());
  if (made == nullptr) co_return refuse(Reason::origin_failed, "{}", link_.error());
  channel_.emplace(link_, made);
  auto open = [made] { return ssh_channel_open_session(made); };
  int status = co_await link_.finish(open);
  if (status == SSH_OK && !git_protocol.empty()) {
    // A server that does not take it speaks version 0.
    auto set = [&] { return ssh_channel_request_env(made, "GIT_PROTOCOL", git_protocol.c_str()); };
    co_await link_.finish(set);
  }
  auto start = [&] { return ssh_channel_request_exec(made, command.c_str()); };
  if (status == SSH_OK) status = co_await link_.finish(start);
  // A short command may be over, and the connection with it, before its start is seen.
  if (status == SSH_OK || channel_->exit_status()) co_return {};
  co_return refuse(Reason::origin_failed, "the origin did not start the command: {}",
                   link_.error());
}

void SshOrigin::leave() {
  channel_.reset();
  link_.stream().push();
}

}  // namespace postern
