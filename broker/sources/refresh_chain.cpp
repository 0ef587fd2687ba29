#include "broker/sources/refresh_chain.hpp"

#include "broker/sources/issuer.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

constexpr std::string_view plain_chain_version = "1";  // `open` seals such a file
constexpr std::string_view sealed_chain_version = "2";

// So that one chain's file can't be put in the place of another's, whose issuer would get it.
std::string chain_seal_purpose(const std::filesystem::path& path) {
  return "refresh token " + path.stem().native();
}

// It outlasts the source, which a reload may replace.
std::map<std::filesystem::path, Secret>& unsaved_refresh_tokens() {
  static std::map<std::filesystem::path, Secret> tokens;
  return tokens;
}

Result<Secret> load_newest(const std::filesystem::path& path, Secret first, Sealer& sealer) {
  const auto unsaved = unsaved_refresh_tokens().find(path);
  if (unsaved != unsaved_refresh_tokens().end()) return unsaved->second;
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return first;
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

}  // namespace

Task<Result<RefreshChain>> RefreshChain::open(SourceContext& context, std::string token_url,
                                              Secret first) {
  const auto name = to_hex(sha256(token_url.append("\n").append(first.reveal())).substr(0, 16));
  wipe(token_url);
  if (!context.sealer) co_return fail("there is no key to seal a refresh token with");
  Sealer& sealer = *context.sealer;
  auto path = context.state_directory / "refresh-tokens" / (name + ".json");
  auto lock = co_await lock_state_file(context, path);
  if (!lock) co_return pass(lock);
  auto newest = load_newest(path, std::move(first), sealer);
  if (!newest) co_return pass(newest);
  RefreshChain chain(std::move(*lock), std::move(path), sealer);
  if (auto saved = chain.advance(std::move(*newest)); !saved) co_return pass(saved);
  co_return chain;
}

Result<> RefreshChain::save() const {
  auto sealed = sealer_->seal(chain_seal_purpose(path_), newest_.reveal());
  if (!sealed) return pass(sealed);
  return replace_file(
      path_, fmt::format("{{\"version\":{},\"sealed\":\"{}\"}}\n", sealed_chain_version, *sealed));
}

Result<> RefreshChain::advance(Secret successor) {
  const bool is_new = !newest_.empty();
  newest_ = std::move(successor);
  const auto saved = save();
  if (saved) {
    unsaved_refresh_tokens().erase(path_);
    return {};
  }
  if (is_new) unsaved_refresh_tokens()[path_] = newest_;
  return fail("cannot save the refresh token: {}", saved.error().message);
}

}  // namespace postern
