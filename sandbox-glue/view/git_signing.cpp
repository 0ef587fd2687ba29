#include "sandbox-glue/view/git_signing.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/view/system.hpp"
#include "sandbox-glue/workspace/git_layout.hpp"

namespace postern::view {
namespace {

constexpr auto signing_switches =
    std::to_array<std::string_view>({"commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated"});
constexpr auto signing_means = std::to_array<std::string_view>(
    {"user.signingkey", "gpg.format", "gpg.*.program", "push.gpgsign"});
constexpr std::string_view no_signed_pushes = "[push]\n\tgpgSign = false\n";

// As the last setting of that name has it.
bool is_switched_on(const std::vector<GitSetting>& settings, std::string_view name) {
  bool on = false;
  for (const auto& setting : settings) {
    if (setting.pattern() != name) continue;
    const auto value = to_lower(setting.value.value_or("true"));
    on = !value.empty() && value != "false" && value != "no" && value != "off" && value != "0";
  }
  return on;
}

bool asks_for_signatures(const std::vector<GitSetting>& settings) {
  return std::ranges::any_of(signing_switches,
                             [&](auto name) { return is_switched_on(settings, name); });
}

bool names_means_of_signing(const std::vector<GitSetting>& settings) {
  return std::ranges::any_of(settings, [](const GitSetting& setting) {
    // A list of signers within the project is there inside too.
    const auto value = setting.value.value_or("");
    return is_among(signing_means, setting.pattern()) ||
           (setting.pattern() == "gpg.*.allowedsignersfile" &&
            (value.starts_with('/') || value.starts_with('~')));
  });
}

// Only the environment outranks a repository's config. Other repositories, such as those that a
// test suite makes, are left to their own settings.
Environment including_in(const std::set<Path>& git_directories, const Path& file) {
  Environment variables;
  std::size_t count = 0;
  for (const auto& directory : git_directories) {
    std::string glob;
    for (const char c : directory.native()) {
      if (std::string_view("*?[\\").contains(c)) glob += '\\';
      glob += c == '\n' ? '?' : c;
    }
    for (const auto* below : {"", "/"}) {
      variables[fmt::format("GIT_CONFIG_KEY_{}", count)] =
          fmt::format("includeIf.gitdir:{}{}.path", glob, below);
      variables[fmt::format("GIT_CONFIG_VALUE_{}", count++)] = file;
    }
  }
  if (count > 0) variables["GIT_CONFIG_COUNT"] = std::to_string(count);
  return variables;
}

}  // namespace

Path git_signing_file() {
  return Path(own_directory) / "git-signing";
}

GitSigning mount_git_signing(Mounts& mounts, const std::string& public_key,
                             const std::vector<GitSetting>& global,
                             const std::vector<Path>& repositories) {
  const bool signs = !public_key.empty();
  bool is_asked_for = repositories.empty() && asks_for_signatures(global);
  std::set<Path> overruled;
  for (const auto& repository : repositories) {
    const auto directory = common_directory_of(git_directory_of(repository).value_or(repository));
    auto settings = read_git_config(directory / "config");
    if (signs ? names_means_of_signing(settings) : asks_for_signatures(settings))
      overruled.insert(directory);
    settings.insert(settings.begin(), global.begin(), global.end());
    is_asked_for = is_asked_for || asks_for_signatures(settings);
  }

  std::string overrides(no_signed_pushes);
  if (signs) {
    const auto signers = Path(own_directory) / "allowed-signers";
    mounts.add(signers, MountKind::file,
               fmt::format("{} namespaces=\"git\" {}\n", signing_key_name, public_key));
    overrides += fmt::format(
        "[user]\n\tsigningKey = {}\n[gpg]\n\tformat = ssh\n"
        "[gpg \"ssh\"]\n\tprogram = {}/postern\n\tallowedSignersFile = {}\n",
        signing_key_name, own_directory, signers.native());
    // `tag.gpgSign` makes `git tag NAME` ask for a message, so it is not turned on unasked.
    mounts.add(git_signing_file(), MountKind::file,
               fmt::format("{}[commit]\n\tgpgSign = true\n"
                           "[tag]\n\tforceSignAnnotated = true\n\tgpgSign = {}\n",
                           overrides, is_switched_on(global, "tag.gpgsign")));
  } else {
    overrides +=
        "[commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n\tforceSignAnnotated = false\n";
  }
  const auto overrides_file = Path(own_directory) / "git-signing-overrides";
  if (!overruled.empty()) mounts.add(overrides_file, MountKind::file, overrides);
  GitSigning signing{including_in(overruled, overrides_file)};
  if (!signs && is_asked_for) {
    signing.warnings.emplace_back(
        "commits and tags made inside will be unsigned; `sandbox: {sign: CREDENTIAL}` signs them");
  }
  return signing;
}

}  // namespace postern::view
