// `postern preset list|show`.
#include "app/commands/commands.hpp"
#include "app/config/presets.hpp"
#include "proxy/core/json.hpp"

namespace postern {
namespace {

struct PresetOptions {
  std::string name;
  bool as_json = false;
};

int list_presets(bool as_json) {
  json::array objects;
  Table rows;
  for (const auto& file : preset_files()) {
    rows.push_back({std::string(file.name), description_of(file)});
    objects.push_back(json::object{{"name", rows.back()[0]}, {"description", rows.back()[1]}});
  }
  return print_output(as_json ? write_json(objects) + "\n" : format_table(rows));
}

int show_preset(const PresetOptions& options) {
  if (const auto known = check_preset_name(options.name); !known) {
    return report(known.error(), exit_usage);
  }
  const auto preset = load_preset(options.name);
  if (!preset) return report(preset.error(), exit_failure);
  const auto allow = describe_each(preset->allow);
  const auto deny = describe_each(preset->deny);
  if (options.as_json) {
    json::array credentials;
    for (const auto& node : preset->credentials) credentials.emplace_back(node.key);
    const json::object document{{"name", preset->name},
                                {"description", preset->description},
                                {"allow", to_json(allow)},
                                {"deny", to_json(deny)},
                                {"credentials", credentials}};
    return print_json(document);
  }
  std::string text(preset->text);
  if (text.contains("\nregistries:") || text.contains("\npresets:") || text.contains("\napi:")) {
    text += "\n# All of its rules, on this machine:\n";
    for (const auto& line : allow) text += fmt::format("#   allow {}\n", line);
    for (const auto& line : deny) text += fmt::format("#   deny {}\n", line);
  }
  return print_output(text);
}

}  // namespace

void add_preset_command(Command& parent, CommonOptions& /*common*/) {
  const auto options = std::make_shared<PresetOptions>();
  auto preset = parent.subcommand("preset", "Show the built-in sets of rules");
  auto list = preset.subcommand("list", "List the presets");
  list.flag("--json", options->as_json, "Print JSON");
  list.action([options] { return list_presets(options->as_json); });
  auto show = preset.subcommand("show", "Print a preset");
  show.argument("NAME", options->name, "The preset");
  show.flag("--json", options->as_json, "Print JSON");
  show.action([options] { return show_preset(*options); });
}

}  // namespace postern
