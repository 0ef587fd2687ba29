#include "sandbox-glue/toolchains/toolchains.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "proxy/core/text.hpp"
#include "sandbox-glue/secrets/guess.hpp"
#include "sandbox-glue/toolchains/pnpm.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

// A tree that works only as a whole. It is shown if PATH leads into it, or has `program`.
struct VersionManager {
  const char* variable;
  const char* usual_place;  // in the home
  const char* program = nullptr;
};

constexpr auto version_managers = std::to_array<VersionManager>({
    {"NVM_DIR", ".nvm"},
    {"FNM_DIR", ".local/share/fnm"},
    {"VOLTA_HOME", ".volta"},
    {"NODENV_ROOT", ".nodenv"},
    {"PYENV_ROOT", ".pyenv"},
    {"RBENV_ROOT", ".rbenv"},
    {"GOENV_ROOT", ".goenv"},
    {"ASDF_DIR", ".asdf"},
    {"ASDF_DATA_DIR", ".asdf"},
    {"MISE_DATA_DIR", ".local/share/mise"},
    {"SDKMAN_CANDIDATES_DIR", ".sdkman/candidates"},
    {"OPAMROOT", ".opam"},
    {"", ".ghcup"},
    {"", ".rvm"},
    {"RUSTUP_HOME", ".rustup", "rustup"},
    {"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "uv"},
});

// One of these beside `bin` marks an installation: of a virtual environment, conda, a JDK, Go,
// Maven, Homebrew. Anything else might be a project or a tool's settings, so only parts are shown.
constexpr std::array installation_marks{"pyvenv.cfg", "conda-meta",  "lib/jvm.cfg",
                                        "pkg/tool",   "bin/m2.conf", "Cellar"};
constexpr std::array installation_parts{"lib", "lib64", "libexec", "include", "share"};
constexpr std::array package_settings{".npmrc",       "etc/npmrc",        "pip.conf",
                                      "etc/pip.conf", ".condarc",         "etc/gitconfig",
                                      "credentials",  "credentials.toml", "config.toml"};
constexpr std::size_t most_programs_examined = 512;

class ToolchainFinder {
 public:
  ToolchainFinder(Mounts& mounts, const Environment& host, const Path& home)
      : mounts_(mounts), host_(host), home_(home) {
    for (const auto& manager : version_managers) {
      const Path named = value_of(host, manager.variable);
      const Path root = named.is_absolute() ? named : home / manager.usual_place;
      if (is_folder(root)) managers_.push_back({&manager, resolve(root)});
    }
  }

  void add_search_path() {
    const auto search_path = value_of(host_, "PATH");
    std::set<Path> seen;
    for (const auto entry : split(search_path, ':')) {
      // WSL appends Windows's PATH, which is slow to read and of no use inside.
      if (!entry.starts_with('/') || entry.starts_with("/mnt/c/") || !is_folder(entry)) continue;
      const auto resolved = resolve(entry);
      if (!is_trusted(resolved) || is_too_wide(resolved.path)) continue;
      mounts_.add_links(resolved);
      if (!seen.insert(resolved.path).second) continue;
      add_program_directory(resolved.path);
      for (const auto& [manager, root] : managers_) {
        if (manager->program != nullptr && present(resolved.path / manager->program)) show(root);
      }
      if (resolved.path != "/usr/bin" && resolved.path != "/usr/sbin") {
        add_linked_programs(resolved.path);
      }
    }
    for (const char* variable : {"JAVA_HOME", "GOROOT"}) {
      const Path root = value_of(host_, variable);
      if (!root.is_absolute() || !is_folder(root / "bin")) continue;
      const auto resolved = resolve(root / "bin");
      if (!is_trusted(resolved)) continue;
      mounts_.add_links(resolved);
      add_program_directory(resolved.path);
    }
  }

  Environment finish() {
    Environment variables;
    for (const auto& [manager, root] : managers_) {
      if (!mounts_.shows(root.path)) continue;
      if (host_.contains(manager->variable)) variables[manager->variable] = root.path;
      prefixes_.insert(root.path);
      for (const char* folder : {"versions", "versions/node", "installs/node", "installs/nodejs"}) {
        for (const auto& version : list(root.path / folder)) {
          prefixes_.insert(root.path / folder / version.name);
        }
      }
    }
    for (const auto& prefix : prefixes_) {
      for (const char* name : package_settings) mask_if_secret(prefix / name);
    }
    mask_if_secret("/etc/gitconfig");
    mask_if_secret("/etc/environment");
    return variables;
  }

 private:
  struct FoundManager {
    const VersionManager* manager;
    Resolved root;
  };

  // A sandbox must not be able to choose what the next one sees.
  bool is_trusted(const Resolved& resolved) const {
    return resolved.exists && !mounts_.may_be_planted(resolved.path) &&
           mounts_.replaceable_link(resolved) == nullptr;
  }

  bool is_too_wide(const Path& place) const {
    const std::array private_places{
        home_ / ".ssh",         home_ / ".aws",
        home_ / ".gnupg",       home_ / ".kube",
        home_ / ".docker",      home_ / ".config",
        home_ / ".local/share", Path("/tmp"),
        Path("/var/tmp"),       Path(fmt::format("/run/user/{}", ::getuid()))};
    return contains("/proc", place) || contains("/dev", place) ||
           std::ranges::any_of(private_places,
                               [&](const Path& other) { return contains(place, other); });
  }

  void show(const Resolved& resolved) {
    if (!is_trusted(resolved) || is_too_wide(resolved.path)) return;
    if (!mounts_.shows(resolved.path)) mounts_.add(resolved.path, MountKind::read_only);
    mounts_.add_links(resolved);
  }

  bool show_manager_of(const Path& place) {
    for (const auto& found : managers_) {
      if (contains(found.root.path, place)) show(found.root);
    }
    return mounts_.shows(place);
  }

  void add_program_directory(const Path& directory) {
    const auto prefix = directory.parent_path();
    const auto name = directory.filename();
    if (directory == pnpm_home_ || directory == pnpm_home_ / "bin") {
      for (const auto& place : pnpm_program_places(pnpm_home_)) show(resolve(place));
      return;
    }
    const bool has_prefix = name == "bin" || name == "sbin" || name == "condabin";
    if (has_prefix) prefixes_.insert(prefix);
    if (show_manager_of(directory)) return;
    if (prefix.filename() == "node_modules") show(resolve(prefix));
    if (has_prefix && prefix != home_) {
      if (std::ranges::any_of(installation_marks,
                              [&](const char* mark) { return present(prefix / mark); })) {
        show(resolve(prefix));
      }
      for (const char* part : installation_parts) {
        const auto resolved = resolve(prefix / part);
        if (contains(prefix, resolved.path)) show(resolved);
      }
    }
    show(resolve(directory));
  }

  // pipx, uv, npm and many installers put only a link on PATH.
  void add_linked_programs(const Path& directory) {
    for (const auto& entry : list(directory, most_programs_examined)) {
      if (entry.type != EntryType::link) continue;
      const auto program = resolve(directory / entry.name);
      if (!is_trusted(program)) continue;
      if (!mounts_.shows(program.path)) {
        if (!is_file(program.path) || ::access(program.path.c_str(), X_OK) != 0) continue;
        add_program(program.path);
      }
      mounts_.add_links(program);
    }
  }

  void add_program(const Path& program) {
    if (show_manager_of(program)) return;
    const auto directory = program.parent_path();
    if (const auto at = program.native().find("/node_modules/"); at != std::string::npos) {
      show(resolve(Path(program.native().substr(0, at)) / "node_modules"));
    } else if (directory.filename() == "bin") {
      add_program_directory(directory);
      // A virtual environment's interpreter is a link in its turn.
      if (mounts_.shows(directory) && present(directory.parent_path() / "pyvenv.cfg")) {
        add_linked_programs(directory);
      }
    }
    show(resolve(program));
  }

  void mask_if_secret(const Path& file) {
    if (!holds_credential(small_file(file))) return;
    const auto place = resolve(file).path;
    if (!mounts_.is_writable(place)) mounts_.mask(place);
  }

  Mounts& mounts_;
  const Environment& host_;
  const Path& home_;
  Path pnpm_home_ = resolve(pnpm_home_of(host_, home_)).path;
  std::vector<FoundManager> managers_;
  std::set<Path> prefixes_{"/", "/usr", "/usr/local"};
};

}  // namespace

Environment mount_toolchains(Mounts& mounts, const Environment& host, const Path& home) {
  ToolchainFinder finder(mounts, host, home);
  finder.add_search_path();
  return finder.finish();
}

}  // namespace postern::view
