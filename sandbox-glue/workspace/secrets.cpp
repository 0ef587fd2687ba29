#include "sandbox-glue/workspace/secrets.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/secrets/guess.hpp"

namespace postern::view {
namespace {

bool is_dotenv_name(std::string_view name) {
  constexpr std::array samples{".example", ".sample", ".template", ".dist", ".defaults"};
  return (name.starts_with(".env.") || name.ends_with(".env")) &&
         std::ranges::none_of(samples, [&](const char* end) { return name.ends_with(end); });
}

bool is_secret_store_name(std::string_view name) {
  constexpr auto names = std::to_array<std::string_view>(
      {".netrc", ".git-credentials", ".pgpass", "credentials.json", "master.key", "kubeconfig"});
  return is_among(names, name) || is_dotenv_name(name) || name.ends_with(".p12") ||
         name.ends_with(".pfx") || name.ends_with(".tfstate");
}

bool is_key_name(std::string_view name) {
  return name.ends_with(".pem") || name.ends_with(".key") ||
         (name.starts_with("id_") && !name.contains('.')) ||
         (name.starts_with("service") && name.ends_with(".json"));
}

bool is_package_settings_name(std::string_view name) {
  return name == ".npmrc" || name == ".pypirc" || name == ".yarnrc.yml" || name == "pip.conf";
}

}  // namespace

bool has_url_with_secret(std::string_view text) {
  constexpr std::size_t shortest_token = 20;
  for (auto start = text.find("://"); start != text.npos; start = text.find("://")) {
    text.remove_prefix(start + 3);
    const auto authority = text.substr(0, text.find_first_of("/ \t\n"));
    const auto at = authority.rfind('@');
    if (at != authority.npos && (authority.find(':') < at || at >= shortest_token)) return true;
  }
  return false;
}

bool may_be_secret(std::string_view name) {
  return is_secret_store_name(name) || is_key_name(name) || is_package_settings_name(name);
}

bool is_likely_secret(const Path& file) {
  const auto name = file.filename().native();
  if (is_secret_store_name(name)) return true;
  const auto content = small_file(file);
  return is_key_name(name) ? content.contains("PRIVATE KEY-----") : holds_credential(content);
}

}  // namespace postern::view
