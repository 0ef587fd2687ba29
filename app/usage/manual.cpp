#include "app/usage/manual.hpp"

#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::string_view manual_introduction = R"(.SH DESCRIPTION
Postern is a proxy at a sandbox's only network exit.
It lets out what an allowlist names and asks about the rest,
inspects TLS so that a request can't hide behind an allowed name,
adds credentials on the way out,
and logs each decision before the first packet leaves.
.PP
.EX
postern run \-\-allow example.com \-\- curl https://example.com/
.EE
)";

constexpr std::string_view manual_reference = R"(.SH ENVIRONMENT
.TP
.B POSTERN_STATE_DIR
The state directory, unless \fB\-\-state\-dir\fR names it.
.TP
.B POSTERN_CONTROL_SOCKET
The control socket of another user's daemon, for \fBsession\fR, \fBprompts\fR and \fBanswer\fR.
.TP
.BR XDG_CONFIG_HOME ", " XDG_STATE_HOME
Take the places of \fI\(ti/.config\fR and \fI\(ti/.local/state\fR.
.SH FILES
.TP
.I \(ti/.config/postern/config.yaml
Rules and credentials.
.TP
.I \(ti/.local/state/postern
The audit log, saved answers, sessions, keys and private homes.
.TP
.IR /etc/postern/config.yaml ", " /var/lib/postern
The same two for \fBpostern.service\fR.
.SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
A failure, or for \fBexplain\fR a request that is denied or asked about.
.TP
.B 2
Bad usage or a bad config.
.TP
.B 125
\fBrun\fR failed.
Otherwise it exits with its command's status.
)";

std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    if (c == '\\') {
      escaped += "\\e";
    } else if (c == '-') {
      escaped += "\\-";
    } else if (c == '\'' || c == '`') {
      escaped += "\\(aq";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string page_name(const CommandTree& command) {
  return command.name == command.path ? command.name : "postern-" + command.name;
}

std::string page_head(const CommandTree& command) {
  return fmt::format(
      ".TH {} 1 \"\" \"Postern {}\" \"Postern Manual\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n",
      to_upper(page_name(command)), POSTERN_VERSION, roff(page_name(command)), roff(command.help));
}

std::string page_foot(std::string_view other_page) {
  return fmt::format(
      ".SH SEE ALSO\n.BR {} (1)\n.PP\nThe full manual starts at "
      "\\fIshare/doc/postern/README.md\\fR,\nunder \\fI/usr\\fR or wherever Postern is "
      "installed.\n",
      roff(other_page));
}

std::string synopsis_of(const CommandTree& command) {
  std::string text;
  for (const auto& child : command.subcommands) text += synopsis_of(child);
  if (!text.empty()) return text;
  text = fmt::format(R"(\fB{}\fR [\fIOPTION\fR]...)", roff(command.path));
  for (const auto& argument : command.arguments) {
    const auto name = fmt::format("\\fI{}\\fR", roff(argument.name));
    if (argument.is_command_line) {
      text += fmt::format(R"( [\fB\-\-\fR] {} [\fIARGUMENT\fR]...)", name);
    } else {
      text += argument.required ? " " + name : " [" + name + "]";
      if (argument.repeatable) text += "...";
    }
  }
  return text + "\n.br\n";
}

std::string synopsis_section(const CommandTree& command) {
  const auto lines = synopsis_of(command);
  return ".SH SYNOPSIS\n" + lines.substr(0, lines.rfind(".br\n"));
}

std::string option_entry(const OptionUsage& option) {
  const auto value = option.value_name.empty() ? "" : " \\fI" + roff(option.value_name) + "\\fR";
  const bool unsaid = option.repeatable && !option.help.contains("repeated");
  return fmt::format(".TP\n\\fB{}\\fR{}\n{}.{}\n", roff(join(option.names, ", ")), value,
                     roff(option.help), unsaid ? "\nMay be repeated." : "");
}

std::string details_of(const CommandTree& command) {
  std::string text = roff(command.help) + ".\n";
  for (const auto& argument : command.arguments) {
    text += fmt::format(".TP\n\\fI{}\\fR\n{}.\n", roff(argument.name), roff(argument.help));
  }
  for (const auto& option : command.options) {
    if (!option.common) text += option_entry(option);
  }
  for (const auto& child : command.subcommands) {
    text += fmt::format(".SS {}\n{}", roff(child.path), details_of(child));
  }
  return text;
}

std::string command_page(const CommandTree& command) {
  std::string text = page_head(command) + synopsis_section(command) + ".SH DESCRIPTION\n" +
                     details_of(command) + ".SH COMMON OPTIONS\n";
  for (const auto& option : command.options) {
    if (option.common) text += option_entry(option);
  }
  return text + page_foot("postern");
}

std::string overview_page(const CommandTree& root) {
  std::string text = page_head(root);
  text += ".SH SYNOPSIS\n\\fBpostern\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR]...\n";
  text += manual_introduction;
  text += ".SH COMMANDS\n";
  for (const auto& command : root.subcommands) {
    text += fmt::format(".TP\n.BR {} (1)\n{}.\n", roff(page_name(command)), roff(command.help));
  }
  text += ".SH OPTIONS\n";
  for (const auto& option : root.options) text += option_entry(option);
  text += manual_reference;
  return text + page_foot("postern-guest");
}

}  // namespace

Result<> write_manual(const CommandTree& root, const std::filesystem::path& directory) {
  const auto write = [&directory](const CommandTree& command, std::string_view page) {
    return replace_file(directory / (page_name(command) + ".1"), page, 0644);
  };
  for (const auto& command : root.subcommands) {
    if (auto written = write(command, command_page(command)); !written) return written;
  }
  return write(root, overview_page(root));
}

}  // namespace postern
