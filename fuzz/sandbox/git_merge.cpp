// Whatever a sandbox writes as git's config, the host's keeps the user's settings and gains only
// those that run nothing.
#include "proxy/core/result.hpp"
#include "sandbox-glue/git/config_verdict.hpp"
#include "sandbox-glue/workspace/git_review.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  const auto config_with = [](std::string_view token) {
    return fmt::format(
        "[core]\n\teditor = mine # why\n\tbare = false\n[user] name = a\n"
        "[remote \"origin\"]\n\turl = https://u:{}@forge.test/a\n",
        token);
  };
  const auto host = view::parse_git_config(config_with("real")).value();
  const auto covered = view::parse_git_config(config_with("fake")).value();
  const auto written = view::parse_git_config(input);
  if (!written) return;
  const auto verdict = view::judge_config(
      host, covered, *written, {.may_be_worktree = [](const std::string&) { return false; }});
  const auto merged = view::with_changes(config_with("real"), verdict.shared);
  if (!merged) return;
  const auto settings = view::parse_git_config(*merged).value();
  const auto remotes = view::remotes_in(settings);
  for (const auto& change : view::changes_between(host, settings)) {
    const auto name = change.setting.name();
    ensure(name != "core.editor" && name != "remote.origin.url", "the user's settings stay");
    auto setting = change.setting;
    for (const auto& value : change.after) {
      setting.value = value;
      ensure(view::runs_nothing(setting), "a new setting runs nothing");
      ensure(!view::chooses_missing_remote(setting, remotes), "a chosen remote has an address");
    }
  }
  const auto base = view::with_changes(config_with("fake"), verdict.shared);
  const auto inside = base ? view::with_changes(*base, verdict.held) : std::nullopt;
  ensure(
      !inside || view::changes_between(view::parse_git_config(*inside).value(), *written).empty(),
      "the sandbox sees what it wrote");
}
