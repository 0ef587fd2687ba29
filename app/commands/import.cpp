// `postern import claude|srt|list FILE`.

#include "app/authoring/import_formats.hpp"
#include "app/commands/commands.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct ImportOptions {
  std::string format;
  std::string file;
  bool bare = false;
};

int run_import(const ImportOptions& options) {
  Result<ImportedPolicy> (*convert)(std::string_view) = nullptr;
  if (options.format == "claude") convert = import_claude_settings;
  if (options.format == "srt") convert = import_srt_settings;
  if (options.format == "list") convert = import_domain_list;
  if (convert == nullptr) {
    return report(exit_usage, "'{}' is not a format; use claude, srt or list",
                  printable(options.format, 80));
  }
  const auto text = read_input_file(options.file);
  if (!text) return report(text.error(), exit_usage);
  if (text->contains('\0')) {
    return report(exit_usage, "{}: it is binary or UTF-16; save it as UTF-8 text", options.file);
  }
  auto imported = convert(*text);
  if (!imported) {
    return report(exit_usage, "{}: {}", options.file, imported.error().message);
  }
  for (const auto& glob : options.bare ? imported->draft.hide : std::vector<std::string>()) {
    imported->left_out.push_back("a policy can't hide a file; add --hide " +
                                 shell_word(printable(glob)));
  }
  auto& comments = imported->draft.comments;
  for (const auto& note : imported->changed) comments.push_back("Changed: " + note);
  for (const auto& note : imported->left_out) comments.push_back("Not carried over: " + note);
  const int status = print_output(draft_as_yaml(imported->draft, options.bare));
  if (imported->left_out.empty()) return status;
  return report({"not carried over:\n  " + join(imported->left_out, "\n  ")}, exit_failure);
}

}  // namespace

void add_import_command(Command& parent, CommonOptions& /*common*/) {
  auto options = std::make_shared<ImportOptions>();
  auto command = parent.subcommand("import", "Print a policy made from another tool's settings");
  command.argument("FORMAT", options->format, "claude, srt or list");
  command.argument("FILE", options->file, "The settings, or - for stdin");
  command.flag("--bare", options->bare, "Print only what stands under `policy:`, for a session");
  command.action([options] { return run_import(*options); });
}

}  // namespace postern
