#include "proxy/flow/ssh/client.hpp"

#include <algorithm>

#include "proxy/core/limits.hpp"
#include "proxy/wire/ssh/git_command.hpp"

namespace postern {
namespace {

// Group exchange would read a file of primes.
constexpr const char* offered_key_exchanges =
    "curve25519-sha256,curve25519-sha256@libssh.org,ecdh-sha2-nistp256,diffie-hellman-group14-"
    "sha256";

// The client's order decides, and OpenSSH puts slower ciphers first.
const char* ciphers_for_client(std::string_view opening) {
  return opening.starts_with("SSH-2.0-OpenSSH")
             ? "aes128-gcm@openssh.com,aes256-gcm@openssh.com"
             : "aes128-gcm@openssh.com,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,"
               "aes128-ctr,aes256-ctr";
}

std::string_view text_or_empty(const char* text) {
  return text != nullptr ? text : "";
}

}  // namespace

Task<Verdict<>> SshClient::serve(const Secret& host_key, Parting& parting) {
  const auto started = link_.start([&](int fd) { return accept(fd, host_key); });
  if (!started) {
    co_return refuse(Reason::limit_exceeded, "cannot serve SSH: {}", started.error().message);
  }
  const bool in_time = co_await within(limits::handshake_time, logged_in());
  if (!logged_in_) {
    co_return refuse(Reason::bad_request,
                     "the client did not finish SSH's handshake ({}); if it rejects Postern's host "
                     "key, have it trust that",
                     in_time ? link_.error() : "it took too long");
  }
  co_await race(ended(), idle(parting));
  channels_.cancel();
  slots_.clear();
  if (refusal_) co_return std::unexpected(*refusal_);
  co_return {};
}

Task<> SshClient::close(std::string farewell) {
  if (!farewell.empty() && logged_in_) link_.disconnect(farewell);
  co_await link_.close();
}

bool SshClient::accept(int fd, const Secret& host_key) {
  const CPtr<ssh_bind_struct, ssh_bind_free> bind(ssh_bind_new());
  std::string text(host_key.reveal());
  ssh_key key = nullptr;
  const int imported = ssh_pki_import_privkey_base64(text.c_str(), nullptr, nullptr, nullptr, &key);
  wipe(text);
  if (imported != SSH_OK) return false;
  if (!bind || ssh_bind_options_set(bind.get(), SSH_BIND_OPTIONS_IMPORT_KEY, key) != SSH_OK) {
    ssh_key_free(key);
    return false;
  }
  set_callbacks();
  ssh_session session = link_.session();
  const bool reads_config = false;
  const char* ciphers = ciphers_for_client(link_.stream().input().view());
  return ssh_bind_options_set(bind.get(), SSH_BIND_OPTIONS_PROCESS_CONFIG, &reads_config) ==
             SSH_OK &&
         ssh_bind_options_set(bind.get(), SSH_BIND_OPTIONS_BANNER, "Postern") == SSH_OK &&
         ssh_bind_accept_fd(bind.get(), session, fd) == SSH_OK &&
         ssh_options_set(session, SSH_OPTIONS_KEY_EXCHANGE, offered_key_exchanges) == SSH_OK &&
         ssh_options_set(session, SSH_OPTIONS_CIPHERS_C_S, ciphers) == SSH_OK &&
         ssh_options_set(session, SSH_OPTIONS_CIPHERS_S_C, ciphers) == SSH_OK &&
         ssh_handle_key_exchange(session) != SSH_ERROR;
}

void SshClient::set_callbacks() {
  static constexpr auto let_in = [](void* self) -> int {
    static_cast<SshClient*>(self)->logged_in_ = true;
    return SSH_AUTH_SUCCESS;
  };
  callbacks_.size = sizeof callbacks_;
  callbacks_.userdata = this;
  callbacks_.auth_none_function = [](ssh_session, const char*, void* self) { return let_in(self); };
  callbacks_.auth_password_function = [](ssh_session, const char*, const char*, void* self) {
    return let_in(self);
  };
  callbacks_.auth_pubkey_function = [](ssh_session, const char*, ssh_key, char state,
                                       void* self) -> int {
    return state == SSH_PUBLICKEY_STATE_NONE ? SSH_AUTH_SUCCESS : let_in(self);
  };
  // Or libssh would hand the client's bytes to Kerberos.
  callbacks_.gssapi_select_oid_function = [](ssh_session, const char*, int, ssh_string*,
                                             void*) -> ssh_string { return nullptr; };
  ssh_set_server_callbacks(link_.session(), &callbacks_);
  ssh_set_auth_methods(link_.session(), SSH_AUTH_METHOD_PUBLICKEY | SSH_AUTH_METHOD_PASSWORD);
  // 1 has libssh give its default answer, which refuses all but the request for a login.
  const auto on_message = [](ssh_session, ssh_message message, void* self) {
    return static_cast<SshClient*>(self)->answer(message) ? 0 : 1;
  };
  ssh_set_message_callback(link_.session(), on_message, this);
}

bool SshClient::answer(ssh_message message) {
  if (refusal_) return false;
  const int type = ssh_message_type(message);
  if (type == SSH_REQUEST_CHANNEL_OPEN && ssh_message_subtype(message) == SSH_CHANNEL_SESSION) {
    return open_channel(message);
  }
  if (type == SSH_REQUEST_CHANNEL_OPEN || type == SSH_REQUEST_GLOBAL) {
    // libssh can give a reason only for ending the connection, so that is the answer.
    refusal_ = {Reason::not_allowed,
                "only git's own commands go over SSH, and nothing is forwarded"};
    return true;
  }
  if (type != SSH_REQUEST_CHANNEL) return false;
  const auto slot = std::ranges::find(slots_, ssh_message_channel_request_channel(message),
                                      [](const Slot& each) { return each.channel.get(); });
  if (slot == slots_.end() || slot->request || !take_request(*slot, message)) return false;
  ssh_message_channel_request_reply_success(message);
  return true;
}

bool SshClient::open_channel(ssh_message message) {
  if (slots_.size() >= limits::ssh_channels) return false;
  ssh_channel opened = ssh_message_channel_request_open_reply_accept(message);
  if (opened == nullptr) return false;
  channels_.spawn(serve_channel(slots_.emplace(slots_.end(), link_, opened)));
  return true;
}

// What will be refused is taken too, since only a channel that runs can say why.
bool SshClient::take_request(Slot& slot, ssh_message message) {
  switch (ssh_message_subtype(message)) {
    case SSH_CHANNEL_REQUEST_ENV:
      if (text_or_empty(ssh_message_channel_request_env_name(message)) != "GIT_PROTOCOL")
        return false;
      slot.git_protocol =
          passed_git_protocol(text_or_empty(ssh_message_channel_request_env_value(message)));
      return true;
    case SSH_CHANNEL_REQUEST_EXEC: {
      const auto line = text_or_empty(ssh_message_channel_request_command(message));
      slot.request = {SshRequest::Kind::command,
                      std::string(line.substr(0, limits::ssh_command_bytes + 1)),
                      slot.git_protocol};
      return true;
    }
    case SSH_CHANNEL_REQUEST_SHELL:
      slot.request = {SshRequest::Kind::shell};
      return true;
    case SSH_CHANNEL_REQUEST_SUBSYSTEM:
      slot.request = {SshRequest::Kind::subsystem};
      return true;
    case SSH_CHANNEL_REQUEST_PTY:  // `ssh -tt` would leave on a no, before it hears the reason
      return true;
    default:
      return false;
  }
}

Task<> SshClient::serve_channel(Slots::iterator slot) {
  SshChannel& channel = slot->channel;
  while (!slot->request && !channel.is_gone()) co_await link_.changed();
  if (slot->request) {
    ++running_;
    running_changed_.notify();
    co_await handler_(channel, *slot->request);
    --running_;
    running_changed_.notify();
  }
  // libssh keeps a channel, and all that comes on it, until the peer has closed it too.
  co_await channel.discard_input();
  co_await channel.gone();
  slots_.erase(slot);
}

Task<> SshClient::logged_in() {
  while (!logged_in_ && !link_.is_broken()) co_await link_.changed();
}

// Each handler sees a broken link for itself, and must first log how its command ended.
Task<> SshClient::ended() {
  while (!refusal_ && !link_.is_broken()) co_await link_.changed();
  if (!refusal_) co_await channels_.join();
}

Task<> SshClient::running_changed() {
  co_await running_changed_;
}

Task<> SshClient::idle(Parting& parting) {
  for (bool was_busy = true; was_busy || running_ > 0;) {
    while (running_ > 0) co_await running_changed_;
    was_busy = co_await unless(running_changed(), parting.patience(limits::client_idle_time));
  }
}

}  // namespace postern
