// What the commands that read the audit log share.
#pragma once

#include "app/audit/index/index.hpp"
#include "app/commands/commands.hpp"
#include "broker/audit/keys.hpp"

namespace postern {

// `--dir`, which may be repeated.
struct AuditDirectoryFlags {
  void add_to(Command& command);
  // Those that were given, else the config's, else the state directory's.
  Result<AuditDirectories> resolve(const CommonOptions& common) const;

  std::vector<std::string> directories;
};

// `--session`, `--host`, `--since` and the rest.
struct AuditFilterFlags {
  void add_to(Command& command);
  Result<AuditFilter> resolve() const;

  AuditFilter filter;
  std::string since;
  std::string until;
};

// An index that is up to date. It shows progress, and warns of lines that are no records.
Result<AuditIndex> open_current_index(const AuditDirectories& directories,
                                      AuditIndex::Start start = AuditIndex::Start::reuse);

// Those in the files, else those of the state directory.
Result<AuditPublicKeys> trusted_audit_keys(const CommonOptions& common,
                                           const std::vector<std::string>& key_files);

// The subcommands of `audit`.
void add_audit_keeping_commands(Command& audit, CommonOptions& common);
void add_audit_reading_commands(Command& audit, CommonOptions& common);
void add_replay_command(Command& audit, CommonOptions& common);

}  // namespace postern
