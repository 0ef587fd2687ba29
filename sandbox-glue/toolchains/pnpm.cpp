#include "sandbox-glue/toolchains/pnpm.hpp"

#include <algorithm>
#include <array>

#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

constexpr std::size_t most_pnpm_entries = 256;

std::optional<std::string> store_named_in(const Path& file) {
  return pnpm_store_in(small_file(file));
}

std::string_view without_quotes(std::string_view text) {
  text = trim(text);
  const bool is_quoted = text.size() >= 2 && (text.front() == '"' || text.front() == '\'') &&
                         text.back() == text.front();
  return is_quoted ? trim(text.substr(1, text.size() - 2)) : text;
}

Path xdg_place(const Environment& host, const char* variable, const Path& usual) {
  const Path named = value_of(host, variable);
  return named.is_absolute() ? named : usual;
}

Path users_pnpm_store(const Environment& host, const Path& home) {
  for (const char* name :
       {"pnpm_config_store_dir", "PNPM_CONFIG_STORE_DIR", "npm_config_store_dir"}) {
    if (const Path named = value_of(host, name); named.is_absolute()) return tidy(named);
  }
  const Path settings = xdg_place(host, "XDG_CONFIG_HOME", home / ".config") / "pnpm";
  for (const Path& file : {settings / "config.yaml", settings / "rc", home / ".npmrc"}) {
    if (const auto named = store_named_in(file)) return anchored(*named, home, home);
  }
  return pnpm_home_of(host, home) / "store";
}

// A sandbox may have chosen the path, so this covers nothing but another store.
bool make_room_for_store(Mounts& mounts, const Path& store, const Path& home) {
  if (mounts.is_writable(store) || (contains(home, store) && !mounts.shows(store))) return true;
  const auto is_in_the_way = [&](const auto& row) {
    const auto kind = row.second.kind;
    return contains(store, row.first) ||
           (contains(row.first, store) && kind != MountKind::read_only &&
            kind != MountKind::scratch);
  };
  const auto resolved = resolve(store);
  if (!store.filename().native().contains("store") || contains("/run", store) || !resolved.exists ||
      !resolved.links.empty() || !is_folder(store) ||
      std::ranges::any_of(mounts.table(), is_in_the_way)) {
    return false;
  }
  mounts.add(store, MountKind::scratch);
  return true;
}

}  // namespace

std::optional<std::string> pnpm_store_in(std::string_view text) {
  for (auto line : split(text, '\n')) {
    line = trim(line);
    if (line.ends_with(',')) line.remove_suffix(1);
    const auto mark = line.find_first_of(":=");
    // The system would take a path with a NUL for a shorter one than was judged.
    if (mark == std::string_view::npos || line.contains('\0')) continue;
    if (const auto key = without_quotes(line.substr(0, mark));
        key == "storeDir" || key == "store-dir") {
      return std::string(without_quotes(line.substr(mark + 1)));
    }
  }
  return std::nullopt;
}

Path pnpm_home_of(const Environment& host, const Path& home) {
  return tidy(xdg_place(host, "PNPM_HOME",
                        xdg_place(host, "XDG_DATA_HOME", home / ".local/share") / "pnpm"));
}

std::vector<Path> pnpm_program_places(const Path& pnpm_home) {
  std::vector<Path> places;
  for (const auto& [name, type] : list(pnpm_home, most_pnpm_entries)) {
    if (name == "store" || name == "package-manager-store" || name == "config") continue;
    if (name != "global" && name != ".tools") {
      places.push_back(pnpm_home / name);
      continue;
    }
    // A project's own version of pnpm is installed beside these, with a lock file.
    for (const auto& part : list(pnpm_home / name, most_pnpm_entries)) {
      const Path place = pnpm_home / name / part.name;
      for (const auto& entry : list(place, most_pnpm_entries)) {
        if (entry.type != EntryType::file) places.push_back(place / entry.name);
      }
      // Global packages are links to there.
      if (name == "global") places.push_back(pnpm_home / "store" / part.name / "links");
    }
  }
  return places;
}

Environment mount_pnpm_store(Mounts& mounts, const Environment& host, const Path& home,
                             const std::vector<Path>& projects) {
  const auto any_has = [&projects](const char* name) {
    return std::ranges::any_of(projects, [name](const Path& each) { return present(each / name); });
  };
  const bool is_pnpms = any_has("pnpm-lock.yaml") || any_has("pnpm-workspace.yaml");
  if (!is_pnpms && !find_program("pnpm", value_of(host, "PATH"))) return {};

  std::optional<Path> store;
  for (const auto& project : projects) {
    if (store_named_in(project / "pnpm-workspace.yaml") || store_named_in(project / ".npmrc")) {
      return {};
    }
    // It ends in the version of the store's layout.
    const Path used = store_named_in(project / "node_modules/.modules.yaml").value_or("");
    if (!store && used.is_absolute()) store = tidy(used).parent_path();
  }
  if (!store) store = users_pnpm_store(host, home);
  if (!make_room_for_store(mounts, *store, home)) store = home / ".cache/pnpm-store";

  Environment variables{{"pnpm_config_store_dir", store->native()}};
  // Up to pnpm 10. npm warns of it.
  if (is_pnpms || !any_has("package-lock.json")) variables["npm_config_store_dir"] = *store;
  return variables;
}

}  // namespace postern::view
