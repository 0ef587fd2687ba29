#include "sandbox-glue/review/git_settings.hpp"

#include "sandbox-glue/git/config_verdict.hpp"
#include "sandbox-glue/git/gitlinks.hpp"
#include "sandbox-glue/git/plan.hpp"

namespace postern::view {
namespace {

struct HeldSettings {
  std::string base;
  std::string inside;
};

HeldSettings held_settings(const HeldStore& store, const Path& place) {
  return {read_kept_content(store.path_of(HeldStore::Tree::base, place)).bytes,
          read_kept_content(store.path_of(HeldStore::Tree::inside, place)).bytes};
}

Result<> hold_settings(const HeldStore& store, const Path& place, const HeldSettings& held) {
  const auto base = parse_git_config(held.base);
  const auto inside = parse_git_config(held.inside);
  if (base && inside && changes_between(*base, *inside).empty()) return store.hold(place, {}, {});
  return store.hold(place, {held.base.empty() ? EntryType::missing : EntryType::file, held.base},
                    {EntryType::file, held.inside});
}

// Gives what the host got. To the judge, a setting that is held or has changed outside is like one
// with a secret: it differs from what the sandbox was shown, so it stays.
Result<std::vector<SettingChange>> share_settings(const GitCopy& copy, const Path& place,
                                                  const std::vector<GitSetting>& before,
                                                  const std::vector<GitSetting>& now) {
  const auto git_directory = place.parent_path();
  std::vector<SettingChange> shared;
  if (copy.record().mode == GitMode::review || !open_directory(git_directory)) return shared;
  ConfigTerms terms{
      .is_established = look_at(copy.base(git_directory / "HEAD")).type != EntryType::missing,
      .has_roaming_secret = copy.record().has_roaming_secret,
      .may_be_worktree = [&](const std::string& value) {
        const auto checkout = resolve(git_directory / value);
        return checkout.links.empty() && copy.is_writable(checkout.path) &&
               !contains(copy.record().place, checkout.path);
      }};
  for (const auto& change : changes_between(before, now)) {
    if (lies_in(copy.record().lifted, place)) terms.lifted.insert(change.setting.name());
  }
  const auto edit = [&](std::string_view text) -> std::optional<std::string> {
    const auto host = parse_git_config(text);
    if (!host) return std::nullopt;
    shared = judge_config(*host, before, now, terms).shared;
    auto edited = shared.empty() ? std::nullopt : with_changes(std::string(text), shared);
    if (!edited) shared.clear();
    return edited;
  };
  Result<> done;
  if (!is_missing(place)) {
    done = change_git_file(place, edit);
  } else if (auto text = edit("")) {
    done = put_content(place, file_with(std::move(*text)));
  }
  if (!done) return pass(done);
  return shared;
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
  auto edited = carry_changes(held.base, held.inside, text);
  if (!edited) return text;
  if (auto kept = hold_settings(store, place, {text, *edited}); !kept) return pass(kept);
  return std::move(*edited);
}

Result<> settle_settings(const HeldStore& store, const GitCopy& copy, const Path& place) {
  const auto before = read_kept_content(copy.base(place));
  const auto now = read_kept_content(copy.inside(place));
  if (!now.is_text() || now.bytes == before.bytes || before.type == EntryType::link) return {};
  auto held = held_settings(store, place);
  if (held.base == held.inside) held = {before.bytes, before.bytes};

  const auto shown_settings = parse_git_config(before.bytes);
  const auto written = parse_git_config(now.bytes);
  if (shown_settings && written) {
    auto shared = share_settings(copy, place, *shown_settings, *written);
    if (!shared) return pass(shared);
    held.base = with_changes(held.base, *shared).value_or(held.base);
  }
  held.inside = carry_changes(before.bytes, now.bytes, held.inside).value_or(now.bytes);
  if (auto kept = hold_settings(store, place, held); !kept) return kept;
  return put_content(copy.base(place), now);
}

}  // namespace postern::view
