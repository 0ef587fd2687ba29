#include "app/commands/audit/audit.hpp"

#include "app/audit/describe.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

Result<std::optional<WallTime>> parse_time_flag(std::string_view flag, const std::string& text) {
  if (text.empty()) return std::nullopt;
  if (const auto time = parse_audit_time(text)) return time;
  if (const auto ago = parse_duration(text)) return wall_now() - *ago;
  return fail("{} takes a time in UTC, such as 2026-03-01T10:00, or an age, such as 2h; not '{}'",
              flag, printable(text));
}

}  // namespace

void AuditDirectoryFlags::add_to(Command& command) {
  command.option("--dir", "DIR", directories,
                 "An audit directory to read in place of Postern's own; may be repeated");
}

Result<AuditDirectories> AuditDirectoryFlags::resolve(const CommonOptions& common) const {
  for (const auto& directory : directories) {
    std::error_code error;
    if (std::filesystem::is_directory(directory, error)) continue;
    return fail("--dir: '{}' is not a directory", printable(directory));
  }
  if (!directories.empty()) return AuditDirectories(directories.begin(), directories.end());
  auto config = load_config(common.config);
  if (!config) return pass(config);
  auto state = common.state_directory();
  if (!state) return pass(state);
  const auto directory = config->audit_directory.value_or(*state / "audit");
  // It can then be followed from before the first session.
  if (auto made = make_private_directory(directory); !made) return pass(made);
  return AuditDirectories{directory};
}

void AuditFilterFlags::add_to(Command& command) {
  command.option("--session", "NAME", filter.sessions, "A session's name or id");
  command.option("--label", "KEY=VALUE", filter.labels, "A label of the session");
  command.option("--event", "EVENT", filter.events, "request, tunnel, close, prompt, and so on");
  command.option("--host", "HOST", filter.hosts, "example.com or *.example.com");
  command.option("--address", "IP", filter.addresses, "The address that was reached");
  command.option("--decision", "WORD", filter.decisions, "allow or deny");
  command.option("--reason", "CODE", filter.reasons, "A code, or policy, evasion or failure");
  command.option("--credential", "NAME", filter.credentials, "A credential's name");
  command.option("--path", "TEXT", filter.path, "Part of the path");
  command.option("--since", "TIME", since, "2026-03-01T10:00 (UTC), or an age such as 2h");
  command.option("--until", "TIME", until, "The first moment to leave out");
}

Result<AuditFilter> AuditFilterFlags::resolve() const {
  auto from = parse_time_flag("--since", since);
  if (!from) return pass(from);
  auto to = parse_time_flag("--until", until);
  if (!to) return pass(to);
  AuditFilter whole = filter;
  whole.since = *from;
  whole.until = *to;
  return normalize(std::move(whole));
}

Result<AuditIndex> open_current_index(const AuditDirectories& directories,
                                      AuditIndex::Start start) {
  auto index = AuditIndex::open(directories, start);
  if (!index) return index;
  {
    ProgressBar bar("Indexing");
    if (auto refreshed = index->refresh(std::ref(bar)); !refreshed) return pass(refreshed);
  }
  auto overview = index->overview();
  if (!overview) return pass(overview);
  if (overview->unreadable_lines > 0) {
    warn(fmt::format("{} could not be read; run `postern audit verify`",
                     counted(overview->unreadable_lines, "line")));
  }
  return index;
}

void add_audit_command(Command& parent, CommonOptions& common) {
  Command audit = parent.subcommand("audit", "Read, check and export the audit log");
  add_audit_reading_commands(audit, common);
  add_replay_command(audit, common);
  add_audit_keeping_commands(audit, common);
}

}  // namespace postern
