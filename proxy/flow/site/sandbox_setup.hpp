// What a sandbox must know to set itself up. The supervisor has it, and none of it is secret.
#pragma once

#include "proxy/session/session.hpp"

namespace postern {

// Where a guest keeps `ca.pem`, `bundle.pem` and `known_hosts`.
inline constexpr std::string_view guest_trust_directory = "/run/postern";

// A credential's `file`, with its placeholder filled in.
struct SetupFile {
  std::string credential;
  std::string path;  // starts with `/` or `~/`
  std::string content;
  std::string fault;  // why it has no content; else empty
};
BOOST_DESCRIBE_STRUCT(SetupFile, (), (credential, path, content, fault))

struct SandboxSetup {
  using Variables = std::map<std::string, std::string>;
  std::string ca_pem;
  Variables placeholders;
  Variables trust;          // for files in `guest_trust_directory`
  Variables proxy;          // for a listener on the sandbox's own loopback
  std::string known_hosts;  // empty unless Postern takes SSH for some host
  std::vector<SetupFile> files;
};
BOOST_DESCRIBE_STRUCT(SandboxSetup, (), (ca_pem, placeholders, trust, proxy, known_hosts, files))

// From the proxy to the supervisor.
struct GetSandboxSetup {
  static constexpr std::string_view type = "get_sandbox_setup";
  using Reply = SandboxSetup;
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(GetSandboxSetup, (), (session_id))

// However often a sandbox asks, the supervisor hears of it once a second for each policy.
class SandboxSetupCache {
 public:
  Task<Result<SandboxSetup>> get(Session& session);

 private:
  Task<> refresh(Session& session);

  std::unique_ptr<Result<SandboxSetup>> latest_;
  std::uint64_t policy_number_ = 0;
  Clock::time_point fresh_until_;
  Signal refreshed_;
  Jobs refreshing_;
};

}  // namespace postern
