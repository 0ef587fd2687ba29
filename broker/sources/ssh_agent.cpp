// `{type: ssh_agent}`: keys that stay in the user's agent, which signs with them.
#include <array>
#include <cstdlib>

#include "broker/ssh/keyring.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/limits.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/io/stream.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern {
namespace {

// Its reply has the next number.
enum class AgentRequest : char { identities = 11, sign = 13 };

constexpr std::size_t longest_agent_reply = 256 * limits::kib;
constexpr std::size_t agent_key_bytes = limits::secret_bytes / 2;  // of all that are offered
constexpr std::chrono::seconds agent_relist_interval{2};
constexpr std::string_view fingerprint_prefix = "SHA256:";

Task<Result<std::string>> read_agent_reply(Socket& agent) {
  while (true) {
    const auto input = agent.input().view();
    if (ByteReader(input).number(4) > longest_agent_reply)
      co_return fail("the SSH agent's reply is too long");
    ByteReader reader(input);
    const auto reply = reader.counted(4);
    if (reader.ok()) co_return std::string(reply);
    const auto received = co_await agent.receive();
    if (received != Received::data) co_return fail("the SSH agent hung up");
  }
}

class SshAgentSource final : public SshKeyring {
 public:
  using SshKeyring::SshKeyring;

  Result<> check() const override {
    if (auto wanted = wanted_fingerprint(); !wanted) return pass(wanted);
    if (auto socket = connect(); !socket) return pass(socket);
    return {};
  }

  Task<Result<Fetched>> fetch(Mint& /*mint*/) override {
    auto wanted = wanted_fingerprint();
    if (!wanted) co_return pass(wanted);
    auto reply = co_await ask(AgentRequest::identities, "", "list its keys");
    if (!reply) co_return pass(reply);
    ByteReader reader(*reply);
    reader.number(4);
    std::vector<std::string> keys;
    std::size_t bytes = 0;
    while (reader.has_more()) {
      const auto key = reader.counted(4);
      reader.counted(4);  // its comment
      const auto type = ssh_key::type_of(key);
      if (type.empty() || !is_alnum_or("-@.", type) || bytes + key.size() > agent_key_bytes ||
          (!wanted->empty() && ssh_key::fingerprint(key) != *wanted)) {
        continue;
      }
      keys.emplace_back(key);
      bytes += key.size();
    }
    if (!reader.ok()) co_return fail("the SSH agent's reply can't be read");
    if (keys.empty()) {
      co_return fail("the SSH agent has no key{}{}; add it with ssh-add",
                     wanted->empty() ? "" : " ", printable(*wanted));
    }
    Fetched fetched{.fresh_for = agent_relist_interval};
    pack(keys, "", fetched);
    co_return fetched;
  }

  Task<Result<std::string>> sign(Secret /*value*/, std::string key, std::string data,
                                 ssh_key::RsaDigest digest) override {
    std::string request = ssh_key::strings({key, data});
    append_number(std::to_underlying(digest), 4, request);
    auto reply = co_await ask(AgentRequest::sign, std::move(request), "sign");
    if (!reply) co_return reply;
    ByteReader reader(*reply);
    const auto signature = reader.counted(4);
    if (!reader.read_exactly()) co_return fail("the SSH agent's reply can't be read");
    if (ssh_key::type_of(signature) == "ssh-rsa")
      co_return fail("the SSH agent signs with SHA-1 only; update it, or use an Ed25519 key");
    co_return std::string(signature);
  }

 private:
  Result<UniqueFd> connect() const {
    const char* usual = std::getenv("SSH_AUTH_SOCK");
    const auto path = text("socket", usual != nullptr ? usual : "");
    if (path.empty())
      return fail("SSH_AUTH_SOCK is not set; start an SSH agent, or name its `socket`");
    auto socket = connect_unix(path);
    if (!socket) return fail("the SSH agent: {}", socket.error().message);
    return socket;
  }

  // Empty if any key will do.
  Result<std::string> wanted_fingerprint() const {
    auto key = text("key");
    if (key.empty() || key.starts_with(fingerprint_prefix)) return key;
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(key, ignored))
      return fail("`key`: {} is not a file", key);
    auto line = read_file(key, limits::secret_bytes);
    if (!line) return pass(line);
    const auto [type, rest] = split_once(trim(*line), ' ');
    const auto decoded = from_base64(split_once(rest, ' ').first).value_or("");
    if (type.empty() || ssh_key::type_of(decoded) != type)
      return fail("`key`: {} is not a public key; name the .pub file", key);
    return ssh_key::fingerprint(decoded);
  }

  // Each request has a connection of its own, so one that waits for a touch holds up no other.
  Task<Result<std::string>> ask(AgentRequest request, std::string body, std::string_view deed) {
    auto socket = connect();
    if (!socket) co_return pass(socket);
    Socket agent(std::move(*socket));
    agent.send(ssh_key::strings({std::to_underlying(request) + body}));
    auto reply = co_await within(limits::ssh_agent_wait, read_agent_reply(agent));
    if (!reply) {
      co_return fail("the SSH agent did not {} within {}", deed,
                     duration_in_words(limits::ssh_agent_wait));
    }
    if (!*reply) co_return pass(*reply);
    if (ByteReader(**reply).u8() != std::to_underlying(request) + 1)
      co_return fail("the SSH agent refused to {}", deed);
    co_return (*reply)->substr(1);
  }
};

constexpr std::array ssh_agent_keys{SourceKey{"socket", KeyKind::path},
                                    SourceKey{"key", KeyKind::text}};

}  // namespace

const SourceType ssh_agent_type{.name = "ssh_agent",
                                .keys = ssh_agent_keys,
                                .make = make_as<SshAgentSource>,
                                .reads_host = true};

}  // namespace postern
