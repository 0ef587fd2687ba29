#include "broker/sources/refresh_chain.hpp"

#include "broker/sources/issuer.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"

namespace postern {
namespace {

constexpr std::string_view chain_format_version = "1";

// It outlasts the source, which a reload may replace.
std::map<std::filesystem::path, Secret>& unsaved_refresh_tokens() {
  static std::map<std::filesystem::path, Secret> tokens;
  return tokens;
}

Result<Secret> load_newest(const std::filesystem::path& path, Secret first) {
  const auto unsaved = unsaved_refresh_tokens().find(path);
  if (unsaved != unsaved_refresh_tokens().end()) return unsaved->second;
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return first;
  auto text = read_file(path);
  if (!text) return pass(text);
  const auto saved = parse_json(Secret::take(*text).reveal()).value_or(nullptr);
  Secret token(json_text(saved, "refresh_token"));
  if (json_text(saved, "version") == chain_format_version && !token.empty()) return token;
  return fail("{} is damaged or from a newer Postern; give the source a new refresh token",
              path.native());
}

}  // namespace

Task<Result<RefreshChain>> RefreshChain::open(const SourceContext& context, std::string token_url,
                                              Secret first) {
  const auto name = to_hex(sha256(token_url.append("\n").append(first.reveal())).substr(0, 16));
  wipe(token_url);
  auto path = context.state_directory / "refresh-tokens" / (name + ".json");
  auto lock = co_await lock_state_file(context, path);
  if (!lock) co_return pass(lock);
  auto newest = load_newest(path, std::move(first));
  if (!newest) co_return pass(newest);
  RefreshChain chain(std::move(*lock), std::move(path));
  if (auto saved = chain.advance(std::move(*newest)); !saved) co_return pass(saved);
  co_return chain;
}

Result<> RefreshChain::advance(Secret successor) {
  const bool is_new = !newest_.empty();
  newest_ = std::move(successor);
  std::string text = fmt::format("{{\"version\":{},\"refresh_token\":{}}}\n", chain_format_version,
                                 write_json(json::string(newest_.reveal())));
  const auto saved = replace_file(path_, Secret::take(text).reveal());
  if (saved) {
    unsaved_refresh_tokens().erase(path_);
    return {};
  }
  if (is_new) unsaved_refresh_tokens()[path_] = newest_;
  return fail("cannot save the refresh token: {}", saved.error().message);
}

}  // namespace postern
