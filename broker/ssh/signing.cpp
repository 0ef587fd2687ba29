#include "broker/ssh/signing.hpp"

#include <algorithm>

#include "broker/ssh/keyring.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "proxy/wire/content/signed_data.hpp"

namespace postern {
namespace {

using ssh_key::RsaDigest;

struct OpenKeyring {
  LeaseOwner owner;
  std::string user;
  std::shared_ptr<SshKeyring> keyring;
  Secret value;
  std::vector<std::string> keys;
};

Task<Result<OpenKeyring>> open_keyring(LeaseTable& leases, std::string session_id,
                                       std::string credential) {
  auto seen = co_await leases.look_at(std::move(session_id), std::move(credential));
  if (!seen) co_return pass(seen);
  auto keyring = std::dynamic_pointer_cast<SshKeyring>(seen->source);
  if (!keyring || !seen->ssh_user) co_return fail("it is not an SSH key");
  auto keys = SshKeyring::public_keys(seen->value);
  co_return OpenKeyring{std::move(seen->owner), std::move(*seen->ssh_user), std::move(keyring),
                        std::move(seen->value), std::move(keys)};
}

// With the one key that signs.
Task<Result<OpenKeyring>> open_signing_keyring(LeaseTable& leases, std::string session_id) {
  auto credential = leases.signing_credential(session_id);
  if (!credential) co_return pass(credential);
  auto open = co_await open_keyring(leases, std::move(session_id), *credential);
  if (!open) co_return fail("credential '{}': {}", *credential, open.error().message);
  std::erase_if(open->keys, ssh_key::is_certificate);
  if (open->keys.empty()) co_return fail("credential '{}' has only certificates", *credential);
  open->keys.resize(1);
  co_return open;
}

struct CountedSignature {
  std::string bytes;
  LeasedValue use;
};

// The use is counted last: a touch that never comes costs none, and a credential that is taken
// away while the agent waits gives no signature.
Task<Result<CountedSignature>> sign_and_count(LeaseTable& leases, const OpenKeyring& open,
                                              std::string key, std::string data, RsaDigest digest) {
  auto signature = co_await open.keyring->sign(open.value, std::move(key), std::move(data), digest);
  if (!signature) co_return pass(signature);
  if (!leases.has_source(open.owner, *open.keyring)) co_return fail("its source has changed");
  auto use = co_await leases.lease(open.owner.lessee.id, open.owner.credential);
  if (!use) co_return pass(use);
  co_return CountedSignature{std::move(*signature), std::move(*use)};
}

Result<RsaDigest> digest_for_login(const SshLoginRequest& request, std::uint64_t flags) {
  const auto type = ssh_key::type_of(request.key);
  if (!ssh_key::is_rsa(request.key)) {
    if (request.algorithm == type) return RsaDigest::none;
    return fail("the login's algorithm is not its key's");
  }
  const auto suffix = type.substr(std::string_view("ssh-rsa").size());  // of a certificate
  for (const auto& [digest, bits] : {std::pair(RsaDigest::sha256, 256), {RsaDigest::sha512, 512}}) {
    if (flags == std::to_underlying(digest) &&
        request.algorithm == fmt::format("rsa-sha2-{}{}", bits, suffix)) {
      return digest;
    }
  }
  return fail("an RSA key logs in only by rsa-sha2-256 or rsa-sha2-512");
}

}  // namespace

Task<Result<SshKeys>> list_ssh_keys(LeaseTable& leases, ListSshKeys message) {
  auto open = co_await open_keyring(leases, message.session_id, message.credential);
  if (!open) co_return pass(open);
  for (auto& key : open->keys) key = to_base64(key);
  co_return SshKeys{std::move(open->keys)};
}

Task<Result<SshSignature>> sign_ssh_login(LeaseTable& leases, SignSshLogin message) {
  if (message.hosts.empty()) co_return fail("it has no hosts to log in to");
  auto meant = leases.check_hosts(message.session_id, message.credential, message.hosts);
  if (!meant) co_return pass(meant);
  const auto data = from_base64(message.data).value_or("");
  auto request = parse_ssh_login_request(data);
  if (!request) co_return pass(request);
  auto open = co_await open_keyring(leases, message.session_id, message.credential);
  if (!open) co_return pass(open);
  const auto key = from_base64(message.key).value_or("");
  if (request->key != key || !is_among(open->keys, key))
    co_return fail("the login is not for one of its keys");
  if (request->user != open->user) co_return fail("it logs in only as {}", printable(open->user));
  auto digest = digest_for_login(*request, message.flags);
  if (!digest) co_return pass(digest);
  auto signature = co_await sign_and_count(leases, *open, key, data, *digest);
  if (!signature) co_return pass(signature);
  co_return SshSignature{to_base64(signature->bytes), signature->use.ttl_ends};
}

Task<Result<SshPublicKeys>> show_git_signing_key(LeaseTable& leases, ShowGitSigningKey message) {
  auto open = co_await open_signing_keyring(leases, message.session_id);
  if (!open) co_return pass(open);
  SshPublicKeys shown;
  shown.lines.push_back(ssh_key::line_of(open->keys.front()));
  co_return shown;
}

// The format is that of OpenSSH's PROTOCOL.sshsig.
Task<Result<GitSignature>> sign_git_object(LeaseTable& leases, SignGitObject message) {
  constexpr std::string_view magic = "SSHSIG";
  const auto payload = from_base64(message.payload).value_or("");
  auto object = parse_unsigned_git_object(payload);
  if (!object) co_return pass(object);
  auto open = co_await open_signing_keyring(leases, message.session_id);
  if (!open) co_return pass(open);

  const std::string& key = open->keys.front();
  const std::string digest = sha256(payload);
  const std::string terms = ssh_key::strings({"git", "", "sha256"});
  const std::string data = std::string(magic) + terms + ssh_key::strings({digest});
  const auto rsa_digest = ssh_key::is_rsa(key) ? RsaDigest::sha512 : RsaDigest::none;
  const auto signature = co_await sign_and_count(leases, *open, key, data, rsa_digest);
  if (!signature)
    co_return fail("credential '{}': {}", open->owner.credential, signature.error().message);

  Record record = open->owner.record("sign", std::nullopt);
  record.text("lease", signature->use.id)
      .text("kind", object->kind)
      .text(object->kind == "commit" ? "tree" : "object", object->subject)
      .text("payload_sha256", to_hex(digest))
      .text("fingerprint", ssh_key::fingerprint(key));
  if (auto logged = leases.log(std::move(record)); !logged) co_return pass(logged);

  std::string bytes(magic);
  append_number(1, 4, bytes);
  bytes += ssh_key::strings({key}) + terms + ssh_key::strings({signature->bytes});
  co_return GitSignature{ssh_key::armored("SSH SIGNATURE", bytes)};
}

}  // namespace postern
