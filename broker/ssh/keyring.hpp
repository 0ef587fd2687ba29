// The keys behind an SSH credential: one private key, or some of an agent's.
#pragma once

#include "broker/sources/source.hpp"
#include "broker/ssh/key.hpp"

namespace postern {

// A source whose value is no use without it, and never leaves the broker.
class SshKeyring : public Source {
 public:
  using Source::Source;

  // `value` is one that a keyring fetched. There is at least one key; each is in SSH's wire form.
  static std::vector<std::string> public_keys(const Secret& value);
  // `key` is one of those.
  virtual Task<Result<std::string>> sign(Secret value, std::string key, std::string data,
                                         ssh_key::RsaDigest digest) = 0;

 protected:
  // One line: the keys, and after a colon `private_text`, each as base64.
  static void pack(const std::vector<std::string>& keys, std::string_view private_text,
                   Fetched& into);
};

// `source` itself if it is a keyring, or else one that takes its value for a private key.
std::shared_ptr<SshKeyring> keyring_over(std::shared_ptr<Source> source, SourceContext& context);

}  // namespace postern
