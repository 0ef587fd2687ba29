#include "sandbox-glue/git/config_verdict.hpp"

#include <algorithm>

#include "proxy/core/lists.hpp"
#include "sandbox-glue/workspace/git_review.hpp"

namespace postern::view {
namespace {

// What is between the scheme and the path.
std::string_view web_authority_of(std::string_view url) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) return {};
  url.remove_prefix(url.find('/') + 2);
  return url.substr(0, url.find('/'));
}

class ConfigJudge {
 public:
  ConfigJudge(const std::vector<GitSetting>& host, const std::vector<GitSetting>& covered,
              const ConfigTerms& terms)
      : terms_(terms),
        addresses_are_fixed_(terms.has_roaming_secret || has_roaming_secret(host)),
        remotes_(remotes_in(host)) {
    for (const auto& change : changes_between(host, covered)) secret_.insert(change.setting.name());
  }

  ConfigVerdict judge(std::vector<SettingChange> changes) {
    // Git takes the name of a remote that has no address for a path, and runs what it finds there.
    for (const auto& change : changes) {
      if (change.setting.pattern() != "remote.*.url") continue;
      const auto& remote = *change.setting.subsection;
      if (!may_share_alone(change)) {
        if (change.after.empty()) kept_remotes_.insert(remote);
      } else if (change.after.empty()) {
        remotes_.erase(remote);
      } else {
        remotes_.insert(remote);
      }
    }
    ConfigVerdict verdict;
    for (auto& change : changes) {
      const bool is_shared = may_share_alone(change) && fits_remotes(change);
      (is_shared ? verdict.shared : verdict.held).push_back(std::move(change));
    }
    return verdict;
  }

 private:
  bool fits_remotes(const SettingChange& change) const {
    GitSetting setting = change.setting;
    if (terms_.lifted.contains(setting.name())) return true;
    if (setting.section == "remote" && setting.subsection) {
      if (kept_remotes_.contains(*setting.subsection)) return false;
      return change.after.empty() || remotes_.contains(*setting.subsection);
    }
    return std::ranges::none_of(change.after, [&](const auto& value) {
      setting.value = value;
      return chooses_missing_remote(setting, remotes_);
    });
  }

  bool may_share_alone(const SettingChange& change) const {
    const auto name = change.setting.name();
    const auto pattern = change.setting.pattern();
    if (secret_.contains(name)) return false;
    if (terms_.lifted.contains(name)) return true;
    if (terms_.is_established &&
        (pattern == "core.bare" || pattern == "core.worktree" ||
         pattern == "extensions.objectformat" || pattern == "extensions.refstorage" ||
         (pattern == "core.repositoryformatversion" && change.after.empty()) ||
         (pattern == "extensions.worktreeconfig" && !change.before.empty()))) {
      return false;
    }
    if (pattern == "remote.*.url" && change.after.empty() &&
        !terms_.own_remotes.contains(*change.setting.subsection)) {
      return false;
    }
    // To take away a setting of the user's can be as bad as to add one.
    const auto all_may_differ = [&](const auto& values, const auto& others, bool are_new) {
      return std::ranges::all_of(values, [&](const auto& value) {
        return is_among(others, value) || may_differ(change.setting, value, are_new);
      });
    };
    // Of several values the last one counts, so their order matters too.
    const decltype(change.before) none;
    return all_may_differ(change.after, none, true) &&
           all_may_differ(change.before, change.after, false);
  }

  bool may_differ(GitSetting setting, std::optional<std::string> value, bool is_new) const {
    setting.value = std::move(value);
    const auto pattern = setting.pattern();
    const auto text = setting.value.value_or("");
    if (pattern == "core.worktree") return !is_new || terms_.may_be_worktree(text);
    if (is_remote_address(pattern) && !is_new) return true;
    if (is_remote_address(pattern) || (chooses_remote(pattern) && text.contains(':'))) {
      // A login in it may be a placeholder, which would be of no use to the host.
      if (addresses_are_fixed_ || web_authority_of(text).contains('@')) return false;
    }
    return runs_nothing(setting);
  }

  const ConfigTerms& terms_;
  bool addresses_are_fixed_;
  std::set<std::string> remotes_;       // that have an address on the host
  std::set<std::string> kept_remotes_;  // that only the sandbox has removed
  std::set<std::string> secret_;
};

}  // namespace

ConfigVerdict judge_config(const std::vector<GitSetting>& host,
                           const std::vector<GitSetting>& covered,
                           const std::vector<GitSetting>& written, const ConfigTerms& terms) {
  return ConfigJudge(host, covered, terms).judge(changes_between(covered, written));
}

bool has_roaming_secret(const std::vector<GitSetting>& settings) {
  return std::ranges::any_of(settings, [](const GitSetting& setting) {
    const auto pattern = setting.pattern();
    const auto value = setting.value.value_or("");
    if (pattern == "url.*.insteadof" || pattern == "url.*.pushinsteadof") {
      // Without a slash after it, the host's name can be made longer.
      const auto authority = web_authority_of(*setting.subsection);
      return authority.contains('@') && setting.subsection->ends_with(authority);
    }
    return (pattern == "http.extraheader" && !value.empty()) || pattern == "core.askpass" ||
           (pattern == "credential.helper" && value.starts_with('!') && value.contains("password"));
  });
}

}  // namespace postern::view
