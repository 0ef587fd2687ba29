#include "sandbox-glue/agent/bring.hpp"

#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/agent/documents.hpp"
#include "sandbox-glue/agent/scripts.hpp"

namespace postern::view {
namespace {

Environment without_secret_variables(const SetupSurroundings& around) {
  Environment variables = around.host;
  for (const auto& name : around.secret_variables) variables.erase(name);
  return variables;
}

// Codex remembers a hook that the user has approved by the path of its file.
void move_keys(json::object& object, const Path& from, const Path& to) {
  json::object moved;
  for (auto& entry : object) {
    if (entry.value().is_object()) move_keys(entry.value().get_object(), from, to);
    std::string key(entry.key());
    if (key.starts_with(from.native() + "/")) key.replace(0, from.native().size(), to.native());
    moved[key] = std::move(entry.value());
  }
  object = std::move(moved);
}

class SetupBringer {
 public:
  SetupBringer(const AgentSetup& setup, const SetupSurroundings& around, Directory private_home,
               Mounts& mounts, ProjectSecrets& secrets)
      : setup_(setup),
        variables_(without_secret_variables(around)),
        mounts_(mounts),
        secrets_(secrets),
        sources_(setup, around),
        copy_(std::move(private_home), setup.name),
        copier_(sources_, mounts, secrets, copy_),
        scripts_(setup, sources_, variables_, mounts, copier_) {}

  Result<BroughtSetup> bring() {
    for (const SetupDocument& document : setup_.documents) {
      if (auto written = write(document); !written) return pass(written);
    }
    for (const auto& pattern : setup_.copy) {
      if (auto copied = copy(pattern); !copied) return pass(copied);
    }
    for (const SetupDocument& document : setup_.documents) {
      if (auto brought = scripts_.bring(document, users_part(document)); !brought) {
        return pass(brought);
      }
    }
    if (auto finished = copy_.finish(); !finished) return pass(finished);
    brought_.variables.merge(Environment(scripts_.used_variables()));
    follow_variable();
    std::ranges::move(copier_.warnings(), std::back_inserter(brought_.warnings));
    std::ranges::copy(scripts_.warnings(), std::back_inserter(brought_.warnings));
    if (!names_.empty()) {
      brought_.summary =
          fmt::format("copied from your set-up of {}: {}{}{}", setup_.name, join(names_, ", "),
                      setup_.left_out.empty() ? "" : "; left out: ", join(setup_.left_out, ", "));
      brought_.summary += edited_inside();
    }
    return std::move(brought_);
  }

 private:
  static json::object users_part(const SetupDocument& document) {
    return parse_document(".json", document.users.value_or("")).value_or(json::object());
  }

  std::string edited_inside() const {
    constexpr std::size_t most = 5;
    std::vector<std::string> paths;
    for (const auto& path : copy_.edited()) {
      if (paths.size() < most) paths.push_back("~/" + printable(path, 100));
    }
    if (copy_.edited().size() > most) paths.emplace_back("more");
    return paths.empty() ? "" : "; as changed inside: " + join(paths, ", ");
  }

  // By the part of its path that follows the agent's folder.
  void note(const std::string& path) {
    const std::string_view below = split_once(path, '/').second;
    add_once(names_, printable(below.empty() ? path : split_once(below, '/').first, 60));
  }

  Result<> copy(const std::string& pattern) {
    for (const auto& path : sources_.expand(pattern)) {
      const Path named = sources_.outside(path);
      if (!present(named) || sources_.is_hidden(named)) continue;
      const std::size_t before = copier_.count();
      if (const auto place = sources_.follow(named); !place) {
        copier_.refuse(named, place.error().message);
      } else if (auto copied = copier_.copy(path, *place); !copied) {
        return copied;
      }
      if (copier_.count() > before) note(path);
    }
    return {};
  }

  json::object covered_part(const SetupDocument& document, const std::string& path) {
    json::object content = users_part(document);
    const Path named = sources_.outside(document.path);
    const Path place = resolve(named).path;
    auto covered = cover_document(content, document.is_doubted ? Environment() : variables_,
                                  copier_.stand_in(path, place, SecretFormat::dotenv),
                                  secrets_.reveals(place, ""));
    brought_.variables.merge(covered.variables);
    if (!sources_.moved_to().empty()) {
      move_keys(content, resolve(sources_.moved_to()).path, sources_.home() / setup_.folder);
    }
    for (const auto& server : covered.left_out) {
      brought_.warnings.push_back(fmt::format(
          "the MCP server '{}' is left out, as its URL's path seems to hold a key; --reveal {} "
          "brings it",
          printable(server, 60), shown(named)));
    }
    return content;
  }

  Result<> write(const SetupDocument& document) {
    const std::string path = sources_.inside(document.path);
    const json::object users = covered_part(document, path);
    if (copier_.is_mounted_over(path)) {
      copy_.keep(path);
      return {};
    }
    // The last good copy has the user's hooks.
    if (document.is_unreadable && copy_.keep(path)) return {};
    if (!users.empty()) note(path);
    json::object content = parse_document(".json", document.defaults).value_or(json::object());
    apply_difference(content, {}, users);
    if (document.is_shared) return copy_.merge(path, content);
    const std::string text = content.empty() ? "" : write_document(path, content);
    if (users.empty() && !document.follows_api) return copy_.write_default(path, text);
    return copy_.write(path, stamp_of_content(text), {.type = EntryType::file, .content = text});
  }

  // The folder has its usual place inside, and a link keeps the user's paths into it working.
  void follow_variable() {
    const Path& moved = sources_.moved_to();
    if (moved.empty()) return;
    const Path usual = sources_.home() / setup_.folder;
    brought_.variables[setup_.variable] = usual;
    if (!contains(moved, usual) && !contains(usual, moved) && !is_mounted_below(moved)) {
      mounts_.add_links({.links = {{moved, usual}}});
    }
  }

  bool is_mounted_below(const Path& place) const {
    const auto next = mounts_.table().lower_bound(place);
    return next != mounts_.table().end() && contains(place, next->first);
  }

  const AgentSetup& setup_;
  Environment variables_;
  Mounts& mounts_;
  ProjectSecrets& secrets_;
  SetupSources sources_;
  HomeCopy copy_;
  FileCopier copier_;
  ScriptBringer scripts_;
  std::vector<std::string> names_;
  BroughtSetup brought_;
};

}  // namespace

Result<BroughtSetup> bring_setup(const AgentSetup& setup, const SetupSurroundings& around,
                                 const Path& private_home, Mounts& mounts,
                                 ProjectSecrets& secrets) {
  auto turn = lock_setups(around.state_directory);
  if (!turn) return pass(turn);
  auto home = Directory::open(private_home);
  if (!home) return fail_errno("cannot open {}", shown(private_home));
  return SetupBringer(setup, around, std::move(*home), mounts, secrets).bring();
}

}  // namespace postern::view
