#include "broker/ssh/keyring.hpp"

#include "proxy/core/encoding.hpp"

namespace postern {
namespace {

class PrivateKeyring final : public SshKeyring {
 public:
  PrivateKeyring(std::shared_ptr<Source> inner, SourceContext& context)
      : SshKeyring(inner->settings(), context), inner_(std::move(inner)) {}

  Result<> check() const override { return inner_->check(); }

  Task<Result<Fetched>> fetch(Mint& mint) override {
    auto fetched = co_await inner_->fetch(mint);
    if (!fetched) co_return fetched;
    const Secret text = fetched->value;
    if (auto parsed = parse(text); !parsed) co_return pass(parsed);
    pack({key_->public_key()}, text.reveal(), *fetched);
    co_return fetched;
  }

  Task<Result<std::string>> sign(Secret value, std::string /*key*/, std::string data,
                                 ssh_key::RsaDigest digest) override {
    auto text = from_base64(split_once(value.reveal(), ':').second).value_or("");
    if (auto parsed = parse(Secret::take(text)); !parsed) co_return pass(parsed);
    co_return key_->sign(data, digest);
  }

 private:
  // Parsing costs a trial signature, and the text seldom changes.
  Result<> parse(const Secret& text) {
    if (key_ && text_.equals(text.reveal())) return {};
    auto key = ssh_key::Private::parse(text.reveal());
    if (!key) return pass(key);
    key_ = std::move(*key);
    text_ = text;
    return {};
  }

  std::shared_ptr<Source> inner_;
  Secret text_;
  std::optional<ssh_key::Private> key_;
};

}  // namespace

std::vector<std::string> SshKeyring::public_keys(const Secret& value) {
  const auto encoded = split(split_once(value.reveal(), ':').first, ' ');
  std::vector<std::string> keys;
  keys.reserve(encoded.size());
  for (const auto key : encoded) keys.push_back(from_base64(key).value_or(""));
  return keys;
}

void SshKeyring::pack(const std::vector<std::string>& keys, std::string_view private_text,
                      Fetched& into) {
  std::string line;
  into.scope.clear();
  for (const auto& key : keys) {
    append_all(into.scope, {line.empty() ? "" : " ", ssh_key::fingerprint(key)});
    append_all(line, {line.empty() ? "" : " ", to_base64(key)});
  }
  append_all(line, {":", to_base64(private_text)});
  into.value = Secret::take(line);
}

std::shared_ptr<SshKeyring> keyring_over(std::shared_ptr<Source> source, SourceContext& context) {
  if (auto keyring = std::dynamic_pointer_cast<SshKeyring>(source)) return keyring;
  return std::make_shared<PrivateKeyring>(std::move(source), context);
}

}  // namespace postern
