#include "sandbox-glue/workspace/git_review.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/workspace/git_config.hpp"

namespace postern::view {
namespace {

// Git adds settings that run programs all the time, so this lists those that don't.
constexpr auto inert_git_settings = std::to_array<std::string_view>({
    "author.email",
    "author.name",
    "committer.email",
    "committer.name",
    "user.email",
    "user.name",
    "branch.*.description",
    "branch.*.gh-merge-base",
    "branch.*.github-pr-base-branch",
    "branch.*.github-pr-owner-number",
    "branch.*.merge",
    "branch.*.rebase",
    "branch.*.vscode-merge-base",
    "branch.autosetupmerge",
    "branch.autosetuprebase",
    "branch.sort",
    "commit.gpgsign",
    "commit.verbose",
    "tag.gpgsign",
    "tag.sort",
    "core.abbrev",
    "core.autocrlf",
    "core.bare",
    "core.commentchar",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.logallrefupdates",
    "core.longpaths",
    "core.precomposeunicode",
    "core.quotepath",
    "core.repositoryformatversion",
    "core.safecrlf",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "core.symlinks",
    "core.untrackedcache",
    "core.whitespace",
    "diff.algorithm",
    "diff.renames",
    "merge.conflictstyle",
    "merge.ff",
    "extensions.objectformat",
    "extensions.refstorage",
    "extensions.relativeworktrees",
    "extensions.worktreeconfig",
    "index.sparse",
    "init.defaultbranch",
    "gc.auto",
    "maintenance.auto",
    "fetch.prune",
    "pull.ff",
    "pull.rebase",
    "push.autosetupremote",
    "push.default",
    "push.followtags",
    "rebase.autosquash",
    "rebase.autostash",
    "rerere.enabled",
    "http.postbuffer",
    "lfs.*.access",
    "lfs.*.locksverify",
    "lfs.repositoryformatversion",
    "remote.*.fetch",
    "remote.*.gh-resolved",
    "remote.*.partialclonefilter",
    "remote.*.promisor",
    "remote.*.prune",
    "remote.*.tagopt",
    "submodule.*.active",
    "submodule.*.branch",
    "submodule.active",
});

bool is_plain_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && is_alnum(text.front()) && is_alnum_or(punctuation, text);
}

// `ext::` and unknown schemes run helpers, and a push to a path runs that repository's hooks.
bool is_network_remote(std::string_view url) {
  if (std::ranges::any_of(url, [](char c) { return static_cast<unsigned char>(c) <= ' '; }))
    return false;
  for (const std::string_view scheme : {"https://", "http://", "git://", "ssh://"}) {
    if (!url.starts_with(scheme)) continue;
    url.remove_prefix(scheme.size());
    return is_plain_word(url.substr(0, url.find('/')), scheme[0] == 'h' ? ".-_@:%~" : ".-_@:");
  }
  const auto colon = url.find(':');
  return colon != url.npos && is_plain_word(url.substr(0, colon), ".-_@") &&
         !url.substr(colon).starts_with("::") && !url.substr(colon).starts_with("://") &&
         !url.substr(colon).starts_with(":-");
}

}  // namespace

bool is_remote_address(std::string_view pattern) {
  return pattern == "remote.*.url" || pattern == "remote.*.pushurl" || pattern == "submodule.*.url";
}

bool chooses_remote(std::string_view pattern) {
  return pattern == "branch.*.remote" || pattern == "branch.*.pushremote" ||
         pattern == "remote.pushdefault";
}

std::set<std::string> remotes_in(const std::vector<GitSetting>& settings) {
  std::set<std::string> names;
  for (const auto& setting : settings) {
    if (setting.pattern() == "remote.*.url") names.insert(*setting.subsection);
  }
  return names;
}

bool chooses_missing_remote(const GitSetting& setting, const std::set<std::string>& remotes) {
  const auto value = setting.value.value_or("");
  return chooses_remote(setting.pattern()) && is_plain_word(value, ".-_") &&
         !remotes.contains(value);
}

bool runs_nothing(const GitSetting& setting) {
  const auto pattern = setting.pattern();
  const auto value = setting.value.value_or("");
  if (is_remote_address(pattern)) return is_network_remote(value);
  if (chooses_remote(pattern)) {
    return value == "." || is_plain_word(value, ".-_") || is_network_remote(value);
  }
  if (pattern == "submodule.*.update") {
    return value == "checkout" || value == "rebase" || value == "merge" || value == "none";
  }
  return setting.section == "color" || setting.section == "advice" ||
         is_among(inert_git_settings, pattern);
}

GitReview review_git_config(std::string_view before, std::string_view now, bool settled,
                            const std::function<bool(const std::string&)>& may_be_worktree) {
  const auto earlier = parse_git_config(before).value_or(std::vector<GitSetting>());
  const auto settings = parse_git_config(now);
  if (!settings) return {.config = std::string(before)};

  std::set<std::string> known;
  std::set<std::string> remotes;
  for (const auto& setting : earlier) {
    known.insert(setting.to_text());
    if (is_remote_address(setting.pattern())) remotes.insert(*setting.subsection);
  }

  const auto may_last = [&](const GitSetting& setting) {
    return setting.pattern() == "core.worktree" ? may_be_worktree(setting.value.value_or(""))
                                                : runs_nothing(setting);
  };
  // A remote whose new address is refused gets its old one back, if it had one.
  auto usable = remotes_in(*settings);
  const auto earlier_remotes = remotes_in(earlier);
  for (const auto& setting : *settings) {
    if (setting.pattern() == "remote.*.url" && !earlier_remotes.contains(*setting.subsection) &&
        !may_last(setting)) {
      usable.erase(*setting.subsection);
    }
  }

  GitReview review;
  for (const auto& remote : earlier_remotes) {
    if (settled && !usable.contains(remote))
      review.redirected.push_back("remote." + remote + ".url");
  }
  std::set<std::string> refused;
  std::set<std::string> kept;
  std::size_t copied = 0;
  for (const auto& setting : *settings) {
    if (known.contains(setting.to_text())) {
      kept.insert(setting.to_text());
    } else if (!may_last(setting) || (settled && chooses_missing_remote(setting, usable))) {
      refused.insert(setting.name());
      review.config += now.substr(copied, setting.begin - copied);
      copied = setting.end;
    } else if (is_remote_address(setting.pattern()) && remotes.contains(*setting.subsection)) {
      review.redirected.push_back(setting.name());
    }
  }
  review.config += now.substr(copied);
  for (const auto& setting : earlier) {
    if (refused.contains(setting.name()) && !kept.contains(setting.to_text())) {
      // The blank line ends a value that the file's last backslash would continue.
      review.config += "\n\n" + setting.to_text();
    }
  }
  review.refused.assign(refused.begin(), refused.end());
  return review;
}

}  // namespace postern::view
