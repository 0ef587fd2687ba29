#include "broker/sources/refresh_chain.hpp"

#include "broker/sources/issuer.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/io/loop.hpp"

namespace postern {
namespace {

constexpr std::string_view plain_chain_version = "1";  // `open` seals such a file
constexpr std::string_view sealed_chain_version = "2";
constexpr std::chrono::milliseconds token_saving_interval{200};

// So that one chain's file can't be put in the place of another's, whose issuer would get it.
std::string chain_seal_purpose(const std::filesystem::path& path) {
  return "refresh token " + path.stem().native();
}

Result<> save_refresh_token(const std::filesystem::path& path, std::string_view text) {
  const auto saved = replace_file(path, text);
  if (saved) return {};
  return fail("cannot save the refresh token: {}", saved.error().message);
}

}  // namespace

// The file has a token that is spent, so its lock is kept from other processes.
class UnsavedTokens {
 public:
  void keep(const std::filesystem::path& path, std::string text, UniqueFd lock) {
    tokens_[path] = {std::move(text), std::move(lock)};
    retries_.spawn(retry(path));
  }

  Result<> save(const std::filesystem::path& path) {
    const auto found = tokens_.find(path);
    if (found == tokens_.end()) return {};
    auto saved = save_refresh_token(path, found->second.text);
    if (saved) tokens_.erase(found);
    return saved;
  }

 private:
  struct Token {
    std::string text;
    UniqueFd lock;
  };

  Task<> retry(std::filesystem::path path) {
    while (!save(path)) co_await sleep_for(token_saving_interval);
  }

  std::map<std::filesystem::path, Token> tokens_;
  Jobs retries_;
};

std::filesystem::path refresh_token_directory(const std::filesystem::path& state_directory) {
  return state_directory / "refresh-tokens";
}

Result<Secret> read_refresh_token(const std::filesystem::path& path, Sealer& sealer) {
  auto text = read_file(path);
  if (!text) return pass(text);
  const auto saved = parse_json(Secret::take(*text).reveal()).value_or(nullptr);
  const auto version = json_text(saved, "version");
  Secret plain(json_text(saved, "refresh_token"));
  if (version == plain_chain_version && !plain.empty()) return plain;
  if (const auto sealed = json_text(saved, "sealed");
      version == sealed_chain_version && !sealed.empty()) {
    auto token = sealer.unseal(chain_seal_purpose(path), sealed);
    if (token) return token;
    return fail("cannot open the refresh token in {}: {}", path.native(), token.error().message);
  }
  return fail("{} is damaged or from a newer Postern; give the source a new refresh token",
              path.native());
}

Result<std::string> seal_refresh_token(const std::filesystem::path& path, const Secret& token,
                                       Sealer& sealer) {
  auto sealed = sealer.seal(chain_seal_purpose(path), token.reveal());
  if (!sealed) return sealed;
  return fmt::format("{{\"version\":{},\"sealed\":\"{}\"}}\n", sealed_chain_version, *sealed);
}

Task<Result<RefreshChain>> RefreshChain::open(SourceContext& context, std::string token_url,
                                              Secret first) {
  const auto name = to_hex(sha256(token_url.append("\n").append(first.reveal())).substr(0, 16));
  wipe(token_url);
  if (!context.sealer) co_return fail("there is no key to seal a refresh token with");
  auto path = refresh_token_directory(context.state_directory) / (name + ".json");
  if (context.unsaved_tokens) {
    if (auto saved = context.unsaved_tokens->save(path); !saved) co_return pass(saved);
  }
  auto lock = co_await lock_state_file(context, path);
  if (!lock) co_return pass(lock);
  Result<Secret> newest = std::move(first);
  if (std::error_code error; std::filesystem::exists(path, error) || error) {
    newest = read_refresh_token(path, *context.sealer);
  }
  if (!newest) co_return pass(newest);
  auto text = seal_refresh_token(path, *newest, *context.sealer);
  if (!text) co_return fail("cannot save the refresh token: {}", text.error().message);
  if (auto saved = save_refresh_token(path, *text); !saved) co_return pass(saved);
  co_return RefreshChain(std::move(*lock), std::move(path), context, std::move(*newest));
}

Result<> RefreshChain::advance(Secret successor) {
  newest_ = std::move(successor);
  auto text = seal_refresh_token(path_, newest_, *context_->sealer);
  if (!text) return pass(text);
  auto saved = save_refresh_token(path_, *text);
  if (saved) return {};
  if (!context_->unsaved_tokens) context_->unsaved_tokens = std::make_shared<UnsavedTokens>();
  context_->unsaved_tokens->keep(path_, std::move(*text), std::move(lock_));
  return saved;
}

}  // namespace postern
