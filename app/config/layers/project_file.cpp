#include "app/config/layers/project_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <ranges>

#include "app/config/config.hpp"
#include "app/config/layers/extends.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/changes/content.hpp"

namespace postern {
namespace {

using Effect = ProjectKey::Effect;
using view::Path;

constexpr std::size_t max_project_tree_bytes = std::size_t{4} << 20U;

constexpr auto known_project_keys = std::to_array<ProjectKey>({
    {"policy", "allow", Effect::allows, "Reach with no question"},
    {"policy", "presets", Effect::allows, "Use the presets"},
    {"policy", "credentials", Effect::names, "Use your credentials"},
    {"sandbox", "read", Effect::restricts, "Read on this machine"},
    {"sandbox", "write", Effect::allows, "Change on this machine, with nothing held back there"},
    {"sandbox", "reveal", Effect::allows, "See the real secrets of"},
    {"sandbox", "env", Effect::allows, "Get the variables"},
    {"sandbox", "devices", Effect::allows, "Use the devices"},
    {"sandbox", "host_ports", Effect::allows, "Connect to this machine's ports"},
    {"sandbox", "publish", Effect::allows, "Listen on this machine's ports"},
    {"policy", "ask", Effect::restricts, "Reach if you answer yes"},
    {"policy", "deny", Effect::restricts, "Never reach"},
    {"sandbox", "hide", Effect::restricts, "Never see"},
    {"policy", "unlisted", Effect::limits, "Be held to, unless your config is stricter"},
    {"policy", "budget", Effect::limits, "Be held to, unless your config is stricter"},
    {"policy", "on_evasion", Effect::limits, "Be held to, unless your config is stricter"},
});

using ProjectFileSource = std::function<Result<std::string>(const std::string& name)>;

YamlNode read_project_layers(ConfigReader& reader, const Path& checkout, std::string_view remark,
                             const ProjectFileSource& source) {
  const auto open = [&](const std::string& name) -> Result<LayerFile> {
    auto text = source(name);
    if (!text) return pass(text);
    const Path path = checkout / name;
    return LayerFile{
        {path, printable(path.native(), PATH_MAX).append(remark), name + std::string(remark)},
        std::move(*text),
        max_project_tree_bytes};
  };
  const auto open_base = [&](const YamlNode& entry) -> Result<LayerFile> {
    const Path path = view::tidy(reader.directory_of(entry) / entry.text);
    if (names_profile(entry.text) || entry.text.starts_with('~') || entry.text.starts_with('/') ||
        !view::contains(checkout, path.parent_path())) {
      return fail(
          "a project's file extends only files of its repository, by a relative path such "
          "as ./postern/base.yaml");
    }
    const std::string name = path.lexically_relative(checkout);
    if (printable(name) != name) return fail("give that file a short name in ASCII");
    return open(name);
  };
  auto top = reader.take(YamlNode(), open(std::string(project_file_name)));
  return top ? read_layers(reader, std::move(*top), open_base).root : YamlNode();
}

void refuse_other_keys(ConfigReader& reader, const YamlNode& map, const Words& known) {
  for (const YamlNode& entry : map.children) {
    if (map.kind != YamlNode::Kind::map || is_among(known, entry.key)) continue;
    const bool is_misplaced =
        map.key.empty() &&
        is_among(known_project_keys | std::views::transform(&ProjectKey::key), entry.key);
    std::string advice = advise_word(entry.key, known);
    if (is_misplaced) advice = "it belongs under `policy:` or `sandbox:`";
    if (is_misplaced && entry.key == "credentials") {
      advice = "define them in your own config, and name them here under `policy:`";
    }
    reader.error_at_key(entry,
                        fmt::format("a project's file can't have `{}{}{}`; {}", map.key,
                                    map.key.empty() ? "" : ".", printable(entry.key, 80), advice));
  }
  reader.expect_keys(map, map.key.empty() ? "a project's file" : fmt::format("`{}`", map.key),
                     known);
}

void check_project_keys(ConfigReader& reader, const YamlNode& root) {
  refuse_other_keys(reader, root, {"version", "extends", "policy", "sandbox"});
  for (const std::string_view section : {"policy", "sandbox"}) {
    Words known;
    for (const ProjectKey& key : known_project_keys) {
      if (key.section == section) known.push_back(key.key);
    }
    if (const auto* node = root.find(section)) refuse_other_keys(reader, *node, known);
  }
  const auto* policy = root.find("policy");
  const auto* unlisted = policy != nullptr ? policy->find("unlisted") : nullptr;
  if (unlisted != nullptr) reader.choice(*unlisted, {"ask", "deny"});
}

void flatten_list(YamlNode& list) {
  std::vector<YamlNode> items;
  for (const auto* item : ConfigReader::items(&list)) items.emplace_back(*item).beneath.reset();
  list.kind = YamlNode::Kind::list;
  list.children = std::move(items);
  list.beneath.reset();
}

// Rewrites the paths of one version's `sandbox`.
class ProjectPaths {
 public:
  ProjectPaths(ConfigReader& reader, const ProjectLayer& layer) : reader_(reader), layer_(layer) {}

  void anchor(YamlNode& sandbox) {
    for (const char* key : {"read", "write", "reveal", "devices"}) {
      YamlNode* list = sandbox.find(key);
      if (list == nullptr) continue;
      for (YamlNode& item : list->children) {
        YamlNode& written = item.find("path") != nullptr ? *item.find("path") : item;
        const bool is_name = list->key == "reveal" && is_alnum_or("_", written.text);
        if (written.kind != YamlNode::Kind::scalar || is_name || written.text.starts_with('$'))
          continue;
        const Path place = place_of(written);
        if (const auto link = doubtful_link(written, place)) {
          reader_.error(written,
                        "{} leads through the symbolic link {}, which a checkout or a sandbox can "
                        "point anywhere; name the real path",
                        view::shown(place), view::shown(*link));
        }
        written.text = place;
      }
    }
  }

  // Within the workspace `read` takes away the right to write, so that part outlasts the trust.
  void keep_read_only(YamlNode& read, const Path& checkout) {
    std::vector<YamlNode> kept;
    for (const YamlNode& item : read.children) {
      YamlNode written = item.find("path") != nullptr ? *item.find("path") : item;
      const Path place = place_of(written);
      const auto resolved = view::resolve(place);
      if (!view::contains(checkout, place) || !resolved.exists || !resolved.links.empty()) continue;
      written.text = place;
      kept.push_back(std::move(written));
    }
    read.children = std::move(kept);
  }

  // One with no slash is a name at any depth, and the others would start at the working directory.
  void anchor_globs(YamlNode& hide) {
    for (YamlNode& item : hide.children) {
      const std::string_view glob = item.text;
      if (!glob.substr(0, glob.find_last_not_of('/')).contains('/') || glob.starts_with('/') ||
          glob.starts_with("~/")) {
        continue;
      }
      std::string directory = reader_.directory_of(item);
      for (const std::string_view mark : {"\\", "*", "?", "["}) {
        directory = replace_all(directory, mark, fmt::format("\\{}", mark));
      }
      item.text = fmt::format("{}/{}", directory, glob);
    }
  }

 private:
  static bool is_relative(std::string_view text) {
    return !text.starts_with('/') && text != "~" && !text.starts_with("~/");
  }

  // A path that leaves the checkout starts at the main one, so that it is the place that was shown
  // wherever a worktree lies.
  Path place_of(const YamlNode& written) {
    if (written.text.starts_with('/')) return view::tidy(written.text);
    if (!is_relative(written.text)) {
      const Path home = reader_.path(
          {.kind = written.kind, .line = written.line, .text = "~", .file = written.file});
      return view::tidy(view::anchored(written.text, {}, home));
    }
    const Path from_top =
        (reader_.directory_of(written).lexically_relative(layer_.checkout) / reader_.text(written))
            .lexically_normal();
    return view::tidy((*from_top.begin() == ".." ? layer_.root : layer_.checkout) / from_top);
  }

  // The user's own links, such as a home that is one, may lie on the way of an absolute path.
  std::optional<Path> doubtful_link(const YamlNode& written, const Path& place) const {
    for (const auto& link : view::resolve(place).links) {
      if (is_relative(written.text) || view::contains(layer_.checkout, link.place) ||
          view::contains(layer_.root, link.place)) {
        return link.place;
      }
    }
    return std::nullopt;
  }

  ConfigReader& reader_;
  const ProjectLayer& layer_;
};

}  // namespace

std::span<const ProjectKey> project_keys() {
  return known_project_keys;
}

const YamlNode* find_key(const YamlNode& root, const ProjectKey& key) {
  const auto* section = root.find(key.section);
  return section != nullptr ? section->find(key.key) : nullptr;
}

Result<std::string> read_project_file(const Path& checkout, const std::string& name) {
  const Path path = checkout / name;
  const auto is_regular = [](int directory, const char* entry, int flags) {
    struct stat status{};
    return ::fstatat(directory, entry, &status, flags) == 0 && S_ISREG(status.st_mode);
  };
  const auto unusable = [&path] {
    if (is_missing(path)) return fail("cannot read {}: it does not exist", view::shown(path));
    return fail("{} must be a regular file, reached through no symbolic link", view::shown(path));
  };
  const auto parent = view::open_directory(path.parent_path());
  const std::string entry = path.filename();
  // Opening a device can have effects.
  if (!parent || !is_regular(parent->descriptor(), entry.c_str(), AT_SYMLINK_NOFOLLOW)) {
    return unusable();
  }
  const UniqueFd file(::openat(parent->descriptor(), entry.c_str(),
                               O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file) return fail_errno("cannot read {}", view::shown(path));
  if (!is_regular(file.get(), "", AT_EMPTY_PATH)) return unusable();
  auto text = read_all(file.get(), max_project_file_bytes);
  if (!text) return fail("cannot read {}: {}", view::shown(path), text.error().message);
  return text;
}

Result<ProjectFiles> read_project_files(const Path& checkout) {
  const std::string top(project_file_name);
  if (is_missing(checkout / top)) return {};
  auto first = read_project_file(checkout, top);
  if (!first) return pass(first);
  ProjectFiles files{{top, std::move(*first)}};
  auto reader = ConfigReader::for_document(top);
  read_project_layers(reader, checkout, "", [&](const std::string& name) -> Result<std::string> {
    if (files.contains(name)) return files.at(name);
    auto text = read_project_file(checkout, name);
    if (text) files[name] = *text;
    return text;
  });
  if (auto read = reader.finish(); !read) return pass(read);
  return files;
}

YamlNode read_project_tree(ConfigReader& reader, const ProjectLayer& layer, const Path& checkout) {
  if (layer.files.empty()) return {};
  YamlNode root =
      read_project_layers(reader, layer.checkout, layer.in_force ? "" : " (as once trusted)",
                          [&layer](const std::string& name) -> Result<std::string> {
                            if (layer.files.contains(name)) return layer.files.at(name);
                            return fail("{} is not among the files that were trusted", name);
                          });
  check_project_keys(reader, root);
  if (reader.failed()) return {};
  for (const ProjectKey& key : known_project_keys) {
    if (key.effect != Effect::limits && find_key(root, key) != nullptr) {
      flatten_list(*root.find(key.section)->find(key.key));
    }
  }
  YamlNode* sandbox = root.find("sandbox");
  if (sandbox == nullptr) return root;
  ProjectPaths paths(reader, layer);
  if (YamlNode* hide = sandbox->find("hide")) paths.anchor_globs(*hide);
  if (layer.in_force) {
    paths.anchor(*sandbox);
  } else if (YamlNode* read = sandbox->find("read")) {
    paths.keep_read_only(*read, checkout);
  }
  return root;
}

std::string as_flow_text(const YamlNode& node) {
  const bool is_map = node.kind == YamlNode::Kind::map;
  if (!is_map && node.kind != YamlNode::Kind::list) return node.text;
  std::vector<std::string> parts;
  parts.reserve(node.children.size());
  for (const YamlNode& child : node.children) {
    parts.push_back((is_map ? child.key + ": " : "") + as_flow_text(child));
  }
  return is_map ? "{" + join(parts, ", ") + "}" : "[" + join(parts, ", ") + "]";
}

}  // namespace postern
