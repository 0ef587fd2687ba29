#include "sandbox-glue/git/aftermath.hpp"

#include <fcntl.h>

#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/tree.hpp"
#include "sandbox-glue/git/config_changes.hpp"
#include "sandbox-glue/git/gitlinks.hpp"

namespace postern::view {
namespace {

std::optional<std::string> without_stray_checkout(std::string_view config,
                                                  const Path& git_directory, const GitPlan& plan) {
  for (const auto& setting : parse_git_config(config).value_or(std::vector<GitSetting>())) {
    if (setting.pattern() != "core.worktree") continue;
    const auto named = git_directory / setting.value.value_or("");
    if (lies_in(plan.writable, tidy(named)) && !lies_in(plan.writable, resolve(named).path)) {
      const SettingChange removal{.setting = setting};
      return with_changes(std::string(config), std::span(&removal, 1));
    }
  }
  return std::nullopt;
}

void drop_same(const Directory& base, const Directory& inside, const std::string& name, int room) {
  const auto one = base.child(name);
  const auto other = inside.child(name);
  if (one && other && room > 0) {
    for (const auto& child : names_in({&one})) drop_same(*one, *other, child, room - 1);
  }
  if (same_tree(base, inside, name) && remove_tree(base, name)) remove_tree(inside, name);
}

}  // namespace

std::vector<std::string> check_git_directory(const Path& git_directory, const GitPlan& plan) {
  std::vector<std::string> lines;
  const auto packs = git_directory / "objects" / "pack";
  const auto directory = Directory::open(packs);
  for (const auto& entry : directory ? list(packs) : std::vector<Listed>()) {
    // Git would write through it. Links to the packs of another repository it only reads.
    if (entry.type != EntryType::link || entry.name.starts_with("pack-") ||
        entry.name.ends_with(set_aside_suffix)) {
      continue;
    }
    if (const auto aside = directory->set_aside(entry.name)) {
      lines.push_back(fmt::format("{}: git would write through this link, so it is now {}",
                                  shown(packs / entry.name, plan.working_directory),
                                  printable(*aside)));
    }
  }
  const auto known = plan.known.find(git_directory.native());
  if (known != plan.known.end() && known->second.standing != Standing::free) return lines;
  for (const auto& config : {git_directory / "config", git_directory / "config.worktree"}) {
    const auto mended = [&](std::string_view text) {
      return without_stray_checkout(text, git_directory, plan);
    };
    if (!mended(small_file(config))) continue;
    const auto done = change_git_file(config, mended);
    lines.push_back(fmt::format("{}: core.worktree leads out of the workspace through a link; {}",
                                shown(config, plan.working_directory),
                                done ? "it was removed" : done.error().message));
  }
  return lines;
}

std::vector<std::string> settle_held_config(const Path& config, const HeldStore& held,
                                            const GitViewRequest& request) {
  constexpr std::size_t most_names = 8;
  const auto copy = held.path_of(HeldStore::Tree::inside, config);
  if (!is_file(copy) || !is_file(config)) return {};
  auto now = small_file(config);
  if (request.cover_secrets)
    now = request.cover_secrets(config, now, Author::unknown).value_or(now);
  const auto inside =
      carry_changes(small_file(held.path_of(HeldStore::Tree::base, config)), small_file(copy), now);
  const auto before = parse_git_config(now);
  const auto after = inside ? parse_git_config(*inside) : std::nullopt;
  if (!before || !after) return {};
  const auto kept = held.hold(config, {.type = EntryType::file, .content = now},
                              {.type = EntryType::file, .content = *inside});
  if (!kept) return {kept.error().message};
  std::vector<std::string> names;
  for (const auto& change : changes_between(*before, *after)) {
    if (names.size() > most_names) break;
    names.push_back(names.size() < most_names ? printable(change.setting.name(), 100) : "...");
  }
  if (names.empty()) return {};
  return {fmt::format("{}: only the sandbox has its change to {}",
                      shown(config, request.working_directory), join(names, ", "))};
}

void drop_unchanged_copies(const Path& place, const HeldStore& held) {
  constexpr int deepest = 64;
  const auto base = Directory::open(held.path_of(HeldStore::Tree::base, place).parent_path());
  const auto inside = Directory::open(held.path_of(HeldStore::Tree::inside, place).parent_path());
  if (base && inside) drop_same(*base, *inside, place.filename(), deepest);
}

}  // namespace postern::view
