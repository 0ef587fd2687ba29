#include "sandbox-glue/review/git_settings.hpp"

#include <map>

#include "proxy/core/crypto.hpp"
#include "sandbox-glue/changes/list.hpp"
#include "sandbox-glue/changes/tool.hpp"
#include "sandbox-glue/workspace/git_config.hpp"
#include "sandbox-glue/workspace/git_review.hpp"

namespace postern::view {
namespace {

// By name. A setting with no values is to be removed.
using SettingValues = std::map<std::string, std::vector<std::string>>;

SettingValues values_in(std::string_view text) {
  SettingValues values;
  for (const auto& setting : parse_git_config(text).value_or(std::vector<GitSetting>())) {
    values[setting.name()].push_back(setting.value.value_or("true"));
  }
  return values;
}

SettingValues edits_between(std::string_view before, std::string_view after) {
  auto edits = values_in(after);
  for (const auto& [name, values] : values_in(before)) {
    if (edits[name] == values) edits.erase(name);
  }
  return edits;
}

// With `--file`, git follows no include and obeys nothing that the file says.
Result<> edit_settings(const Path& file, const SettingValues& edits) {
  constexpr int was_not_set = 5;
  for (const auto& [name, values] : edits) {
    auto first =
        run_tool({.words = values.empty()
                               ? std::vector<std::string>{"git", "config", "--file", file,
                                                          "--unset-all", "--", name}
                               : std::vector<std::string>{"git", "config", "--file", file,
                                                          "--replace-all", "--", name, values[0]}});
    if (!first) return pass(first);
    if (first->status != 0 && first->status != was_not_set) {
      return fail("cannot change {}: {}", shown(file), first->complaint);
    }
    for (std::size_t at = 1; at < values.size(); ++at) {
      auto added = tool_output(
          {.words = {"git", "config", "--file", file, "--add", "--", name, values[at]}});
      if (!added) return pass(added);
    }
  }
  return {};
}

Result<std::string> edited_text(const HeldStore& store, std::string text,
                                const SettingValues& edits) {
  if (edits.empty()) return text;
  const auto file = store.directory() / fmt::format("config-{}", random_id(8));
  auto done = put_content(file, file_with(std::move(text), 0600));
  if (done) done = edit_settings(file, edits);
  auto edited = done ? read_file(file) : pass(done);
  ::unlink(file.c_str());
  return edited;
}

struct HeldSettings {
  std::string base;
  std::string inside;
};

HeldSettings held_settings(const HeldStore& store, const Path& place) {
  return {read_kept_content(store.path_of(HeldStore::Tree::base, place)).bytes,
          read_kept_content(store.path_of(HeldStore::Tree::inside, place)).bytes};
}

Result<> hold_settings(const HeldStore& store, const Path& place, const HeldSettings& held) {
  if (held.base == held.inside) return store.hold(place, {}, {});
  const Entry base{held.base.empty() ? EntryType::missing : EntryType::file, held.base, 0644};
  return store.hold(place, base, {EntryType::file, held.inside, 0644});
}

SettingValues harmless_edits(const GitCopy& copy, const Path& place, const std::string& before,
                             const std::string& now) {
  const auto may_be_worktree = [&](const std::string& value) {
    const auto checkout = resolve(place.parent_path() / value).path;
    return copy.is_writable(checkout) && !contains(copy.record().place, checkout);
  };
  const auto reviewed = review_git_config(before, now, true, may_be_worktree).config;
  auto edits = edits_between(before, reviewed);
  auto found = values_in(before);
  auto wanted = values_in(now);
  auto host = values_in(read_content(place).bytes);
  // A value that has a secret, or a held setting, differs from the host's too.
  std::erase_if(edits, [&](const auto& edit) {
    const auto& [name, values] = edit;
    return values != wanted[name] || (host[name] != found[name] && host[name] != values);
  });
  return edits;
}

}  // namespace

std::string git_value(const Path& file, std::string_view pattern) {
  std::string value;
  const auto settings = parse_git_config(read_content(file).bytes);
  for (const auto& setting : settings.value_or(std::vector<GitSetting>())) {
    if (setting.pattern() == pattern) value = setting.value.value_or("true");
  }
  return value;
}

Result<std::string> settings_to_show(const HeldStore& store, const CoverSecrets& cover,
                                     const Path& place) {
  const auto host = read_content(place);
  if (!host.is_text()) return fail("cannot read {}", shown(place));
  auto text = (cover ? cover(place, host.bytes, Author::user) : std::nullopt).value_or(host.bytes);
  const auto held = held_settings(store, place);
  if (held.base == held.inside || !parse_git_config(held.inside)) return text;
  if (held.base == text) return held.inside;
  auto edited = edited_text(store, text, edits_between(held.base, held.inside));
  if (!edited) return text;
  if (auto kept = hold_settings(store, place, {text, *edited}); !kept) return pass(kept);
  return edited;
}

Result<> settle_settings(const HeldStore& store, const GitCopy& copy, const Path& place) {
  constexpr std::size_t most_edits = 1000;
  const auto before = read_kept_content(copy.base(place)).bytes;
  const auto now = read_kept_content(copy.inside(place));
  if (now.type != EntryType::file || now.bytes == before) return {};
  auto held = held_settings(store, place);
  if (held.base == held.inside) held = {before, before};

  const auto edits = edits_between(before, now.bytes);
  if (!now.is_text() || !parse_git_config(now.bytes) || edits.size() > most_edits) {
    held.inside = now.bytes;
  } else {
    SettingValues harmless;
    if (copy.record().mode == GitMode::live && open_directory(place.parent_path())) {
      harmless = harmless_edits(copy, place, before, now.bytes);
    }
    if (auto done = edit_settings(place, harmless); !done) return done;
    auto base = edited_text(store, held.base, harmless);
    if (!base) return pass(base);
    held.base = std::move(*base);
    held.inside = edited_text(store, held.inside, edits).value_or(now.bytes);
    if (edits_between(held.base, held.inside).empty()) held.inside = held.base;
  }
  if (auto kept = hold_settings(store, place, held); !kept) return kept;
  return put_content(copy.base(place), now);
}

}  // namespace postern::view
