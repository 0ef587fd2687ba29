#include "proxy/flow/ssh/login.hpp"

#include <sys/socket.h>

#include <thread>

#include "proxy/core/encoding.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/ssh/known_hosts.hpp"

namespace postern {
namespace {

constexpr char agent_identities_answer = 12;
constexpr char agent_sign_request = 13;
constexpr char agent_sign_response = 14;

std::string with_ssh_length(std::string_view bytes) {
  std::string counted;
  append_number(bytes.size(), 4, counted);
  return counted.append(bytes);
}

std::string agent_key_list(const std::vector<std::string>& keys) {
  std::string list(1, agent_identities_answer);
  append_number(keys.size(), 4, list);
  for (const auto& key : keys) {
    list += with_ssh_length(from_base64(key).value_or("")) + with_ssh_length("");
  }
  return list;
}

// libssh takes an outside signature only from an agent, and blocks until that answers. So the loop
// plays the agent, and each call that may ask it runs on a thread that has the session to itself.
class AgentLogin {
 public:
  AgentLogin(SshLink& link, UniqueFd own_end, UniqueFd libssh_end)
      : link_(link), agent_(std::move(own_end)), libssh_end_(std::move(libssh_end)) {
    ssh_set_agent_socket(link_.session(), libssh_end_.get());
  }
  AgentLogin(const AgentLogin&) = delete;
  AgentLogin& operator=(const AgentLogin&) = delete;
  ~AgentLogin() {
    // The thread waits for nothing else, so it ends at once.
    ::shutdown(libssh_end_.get(), SHUT_RDWR);
    if (thread_.joinable()) thread_.join();
    link_.set_lent(false);
    ssh_set_agent_socket(link_.session(), SSH_INVALID_SOCKET);
  }

  Task<Verdict<bool>> log_in() {
    while (!link_.is_broken()) {
      const Bell done;
      if (auto started = start_call(done); !started) co_return pass(started);
      co_await done.rung();
      thread_.join();
      link_.set_lent(false);
      const bool has_news = link_.exchange();
      if (status_ == SSH_AUTH_ERROR) break;
      if (status_ != SSH_AUTH_AGAIN) co_return status_ == SSH_AUTH_SUCCESS;
      if (!has_news && !link_.is_broken()) co_await link_.changed();
    }
    co_return refuse(Reason::origin_failed, "the origin broke off the login: {}", link_.error());
  }

  // It finishes only with a refusal.
  Task<Verdict<bool>> answer(const std::vector<std::string>& keys, const LoginSigner& sign) {
    while (true) {
      ByteReader input(agent_.input().view());
      ByteReader request(input.counted(4));
      if (!input.ok()) {
        const auto received = co_await agent_.receive();
        if (received == Received::data) continue;
        co_return refuse(Reason::credential_unavailable, "libssh has hung up on its agent");
      }
      agent_.input().consume(input.position());
      if (request.u8() != agent_sign_request) {
        agent_.send(with_ssh_length(agent_key_list(keys)));
        continue;
      }
      const LoginToSign login{to_base64(request.counted(4)), to_base64(request.counted(4)),
                              request.number(4)};
      auto signature = co_await sign(login);
      if (!signature) co_return pass(signature);
      agent_.send(with_ssh_length(agent_sign_response +
                                  with_ssh_length(from_base64(*signature).value_or(""))));
    }
  }

 private:
  Verdict<> start_call(const Bell& done) {
    link_.set_lent(true);
    try {
      thread_ = std::thread([this, done] {
        status_ = ssh_userauth_agent(link_.session(), nullptr);
        done.ring();
      });
    } catch (const std::system_error& error) {
      return refuse(Reason::limit_exceeded, "cannot start a thread: {}", error.what());
    }
    return {};
  }

  SshLink& link_;
  Socket agent_;
  UniqueFd libssh_end_;
  DescriptorCharge charge_;
  int status_ = SSH_AUTH_AGAIN;
  std::thread thread_;
};

}  // namespace

Task<Verdict<bool>> log_in_by_key(SshLink& link, std::vector<std::string> keys,
                                  const LoginSigner& sign) {
  // libssh would stop at one that it can't read.
  std::erase_if(keys, [](const std::string& key) {
    return ssh_key_type_from_name(type_of_ssh_key(key).c_str()) == SSH_KEYTYPE_UNKNOWN;
  });
  auto pair = socket_pair();
  if (!pair) co_return refuse(Reason::limit_exceeded, "cannot log in: {}", pair.error().message);
  AgentLogin login(link, std::move(pair->first), std::move(pair->second));
  co_return co_await race(login.log_in(), login.answer(keys, sign));
}

}  // namespace postern
