// What the broker can be asked about SSH keys. A credential's private key is never sent.
// An error's text goes to the sandbox and the log.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

struct SshHostKey {
  SecretInTransit private_key;  // Ed25519, as the text of an OpenSSH key file
};
BOOST_DESCRIBE_STRUCT(SshHostKey, (), (private_key))

// The key that the proxy presents to sandboxes. It changes with the CA, so ask for each connection.
struct GetSshHostKey {
  static constexpr std::string_view type = "ssh_host_key";
  using Reply = SshHostKey;
};
BOOST_DESCRIBE_STRUCT(GetSshHostKey, (), ())

struct SshKeys {
  std::vector<std::string> keys;  // at least one; each is base64 of SSH's wire form
};
BOOST_DESCRIBE_STRUCT(SshKeys, (), (keys))

// This is no use of the credential, as `ttl` and `max_uses` count.
struct ListSshKeys {
  static constexpr std::string_view type = "list_ssh_keys";
  using Reply = SshKeys;
  std::string session_id;
  std::string credential;
};
BOOST_DESCRIBE_STRUCT(ListSshKeys, (), (session_id, credential))

struct SshSignature {
  std::string signature;             // base64 of SSH's wire form: the algorithm, then its bytes
  std::optional<WallTime> ttl_ends;  // as in `Lease`
};
BOOST_DESCRIBE_STRUCT(SshSignature, (), (signature, ttl_ends))

// Refused unless `data` is a `publickey` request (RFC 4252, 7) for this key and the credential's
// user. An agent may take `limits::ssh_agent_wait` to answer.
struct SignSshLogin {
  static constexpr std::string_view type = "sign_ssh_login";
  using Reply = SshSignature;
  std::string session_id;
  std::string credential;
  std::string hosts;    // as in `LeaseCredential`
  std::string key;      // one of `SshKeys::keys`
  std::string data;     // base64
  std::uint64_t flags;  // as in the agent protocol: 2 for rsa-sha2-256, 4 for rsa-sha2-512
};
BOOST_DESCRIBE_STRUCT(SignSshLogin, (), (session_id, credential, hosts, key, data, flags))

struct GitSignature {
  std::string armored;
};
BOOST_DESCRIBE_STRUCT(GitSignature, (), (armored))

// With the credential of `sandbox.sign`, if the session has it. It is logged before it is given.
struct SignGitObject {
  static constexpr std::string_view type = "sign_git_object";
  using Reply = GitSignature;
  std::string session_id;
  std::string payload;  // base64 of a commit or a tag
};
BOOST_DESCRIBE_STRUCT(SignGitObject, (), (session_id, payload))

// The rest come from the supervisor.

struct SshPublicKeys {
  std::vector<std::string> lines;  // `TYPE BASE64`
};
BOOST_DESCRIBE_STRUCT(SshPublicKeys, (), (lines))

// The proxy's, then that of a CA which is about to take over.
struct ShowSshHostKeys {
  static constexpr std::string_view type = "show_ssh_host_keys";
  using Reply = SshPublicKeys;
};
BOOST_DESCRIBE_STRUCT(ShowSshHostKeys, (), ())

struct ShowGitSigningKey {
  static constexpr std::string_view type = "show_git_signing_key";
  using Reply = SshPublicKeys;
  std::string session_id;
};
BOOST_DESCRIBE_STRUCT(ShowGitSigningKey, (), (session_id))

}  // namespace postern
