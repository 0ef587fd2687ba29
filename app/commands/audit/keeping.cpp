// `audit verify`, `key`, `prune` and `ship`.
#include <set>

#include "app/audit/describe.hpp"
#include "app/audit/shipper.hpp"
#include "app/audit/verify/verify.hpp"
#include "app/commands/audit/audit.hpp"
#include "app/commands/reach.hpp"
#include "broker/audit/housekeeping.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

struct VerifyFlags {
  AuditDirectoryFlags source;
  std::vector<std::string> key_files;
  std::vector<std::string> anchor_files;
  bool strict = false;
  bool partial = false;
  bool json = false;
};

// A stream's latest checkpoint can't stand in for the others: with a stolen key, it may be of a
// history that has been rewritten since they were kept.
Result<std::vector<std::string>> read_anchors(const std::vector<std::string>& files) {
  std::set<std::string> distinct;
  for (const auto& file : files) {
    auto lines = LineReader::open({.path = file});
    if (!lines) return pass(lines);
    if (!*lines) return fail("there is no file {}", printable(file));
    bool has_any = false;
    const auto take = [&](std::string_view line) {
      RecordView record;
      if (!record.parse(line) || record.event() != "checkpoint") return;
      has_any = true;
      distinct.emplace(line);
    };
    while (const auto line = (*lines)->next()) take(*line);
    if ((*lines)->failure()) return std::unexpected(*(*lines)->failure());
    take((*lines)->unfinished());
    if (!has_any)
      return fail("{} holds no checkpoint; it needs one record a line", printable(file));
  }
  return std::vector(distinct.begin(), distinct.end());
}

std::string describe_verification(const Verification& verification) {
  std::string text;
  for (const LogFault& fault : verification.faults) {
    text += fmt::format("FAULT {}{}: {}\n", fault.file,
                        fault.line == 0 ? "" : fmt::format(":{}", fault.line), fault.message);
  }
  std::uint64_t records = 0;
  std::uint64_t pruned = 0;
  std::map<StreamState, std::uint64_t> states;
  for (const VerifiedStream& stream : verification.streams) {
    records += stream.records;
    pruned += stream.first_seq - 1;
    ++states[stream.state];
    if (stream.state != StreamState::unsealed) continue;
    text += fmt::format(
        "note: stream {} was not sealed{}, as after a crash; no checkpoint covers its last {}\n",
        stream.stream, stream.torn ? " and ends in a torn line" : "",
        counted(stream.unsigned_records, "record"));
  }
  if (pruned + verification.streams_removed > 0) {
    text += fmt::format("note: retention has removed {}, and {} from the start of others\n",
                        counted(verification.streams_removed, "stream"), counted(pruned, "record"));
  }
  if (!verification.faults.empty()) {
    return text + fmt::format("The log has been changed, or is not whole: {}.\n",
                              counted(verification.faults.size(), "fault"));
  }
  return text + fmt::format("The log is intact: {} in {} ({} sealed, {} live, {} unsealed).\n",
                            counted(records, "record"),
                            counted(verification.streams.size(), "stream"),
                            states[StreamState::sealed], states[StreamState::live],
                            states[StreamState::unsealed]);
}

int verify_audit_log(const CommonOptions& common, const VerifyFlags& flags) {
  auto directories = flags.source.resolve(common);
  if (!directories) return report(directories.error(), exit_usage);
  auto keys = trusted_audit_keys(common, flags.key_files);
  if (!keys) return report(keys.error(), exit_usage);
  auto anchors = read_anchors(flags.anchor_files);
  if (!anchors) return report(anchors.error(), exit_usage);
  const auto verification = [&] {
    ProgressBar bar("Verifying");
    return verify_log(*directories, {*keys, *anchors, flags.strict, flags.partial, std::ref(bar)});
  }();
  if (!verification) return report(verification.error(), exit_failure);
  const bool intact = verification->faults.empty();
  if (intact && verification->streams.empty() && verification->streams_removed == 0) {
    return report(exit_failure, "there is no audit log in {}", directories->front().native());
  }
  json::value document = to_json(*verification);
  document.as_object()["intact"] = intact;
  const int printed =
      flags.json ? print_json(document) : print_output(describe_verification(*verification));
  return intact ? printed : exit_failure;
}

Task<int> print_audit_keys(const StateDirectory& state) {
  const auto directory = audit_key_directory(state.path());
  if (const auto key = AuditKey::load_or_create(directory); !key)
    co_return report(key.error(), exit_failure);
  const auto keys = AuditPublicKeys::load(directory);
  co_return keys ? print_output(keys->pem()) : report(keys.error(), exit_failure);
}

struct PruneFlags {
  std::string max_age;
  bool json = false;
};

Task<int> prune_audit_log(const StateDirectory& state, const CommonOptions& common,
                          const PruneFlags& flags) {
  auto config = load_config(common.config);
  if (!config) co_return report(config.error(), exit_usage);
  if (!flags.max_age.empty()) {
    const auto age = parse_duration(flags.max_age);
    if (!age) co_return report({"--max-age: " + age.error().message}, exit_usage);
    config->audit.max_age = *age;
  }
  const auto done = tidy_audit_directory(config->audit_directory.value_or(state.audit()),
                                         audit_key_directory(state.path()), config->audit);
  if (!done) co_return report(done.error(), exit_failure);
  if (done->put_off)
    co_return report(exit_failure, "the log is being verified or pruned; try again");
  if (flags.json) {
    const json::object document{{"files_removed", done->files_removed},
                                {"bytes_removed", done->bytes_removed},
                                {"files_compressed", done->files_compressed}};
    co_return print_json(document);
  }
  co_return print_output(fmt::format("Removed {} ({}), and compressed {}.\n",
                                     counted(done->files_removed, "file"),
                                     describe_bytes(done->bytes_removed), done->files_compressed));
}

Task<int> ship_audit_log(const StateDirectory& state, const CommonOptions& common) {
  const auto config = load_config(common.config);
  if (!config) co_return report(config.error(), exit_usage);
  if (!config->otlp)
    co_return report(exit_usage, "the config names no collector; set `audit.otlp.endpoint`");
  const auto shipper = AuditShipper::open(*config, state);
  if (!shipper) co_return report(shipper.error(), exit_usage);
  const auto shipped = co_await (*shipper)->ship();
  if (!shipped) co_return report(shipped.error(), exit_failure);
  co_return print_output(fmt::format("Shipped {}.\n", counted(*shipped, "record")));
}

}  // namespace

Result<AuditPublicKeys> trusted_audit_keys(const CommonOptions& common,
                                           const std::vector<std::string>& key_files) {
  if (key_files.empty()) {
    auto state = common.state_directory();
    if (!state) return pass(state);
    auto keys = AuditPublicKeys::load(audit_key_directory(*state));
    if (!keys || !keys->empty()) return keys;
    return fail(
        "{} has no audit key; give --public-key, with what `postern audit key` prints where "
        "the log was written",
        state->native());
  }
  AuditPublicKeys keys;
  for (const auto& file : key_files) {
    auto pem = read_file(file);
    if (!pem) return pass(pem);
    if (auto added = keys.add_pem(*pem); !added) return fail("{}: {}", file, added.error().message);
  }
  return keys;
}

void add_audit_keeping_commands(Command& audit, CommonOptions& common) {
  auto flags = std::make_shared<VerifyFlags>();
  Command verify = audit.subcommand("verify", "Check that the log has not been changed");
  flags->source.add_to(verify);
  verify.option("--public-key", "FILE", flags->key_files,
                "Trust this key in place of the state directory's; may be repeated");
  verify.option("--checkpoints", "FILE", flags->anchor_files,
                "Checkpoint records that were kept elsewhere, which the log must still have");
  verify.flag("--strict", flags->strict, "Count a stream that ended unsealed as a fault");
  verify.flag("--partial", flags->partial, "Check a copy of some files, without the ledger");
  verify.flag("--json", flags->json, "Print an object");
  verify.action([&common, flags] { return verify_audit_log(common, *flags); });

  audit.subcommand("key", "Print the public key that verifies the log").action([&common] {
    return with_state_directory(common, print_audit_keys);
  });

  audit.subcommand("ship", "Send the collector what it has not got yet").action([&common] {
    return with_state_directory(common,
                                [&](const auto& state) { return ship_audit_log(state, common); });
  });

  auto pruning = std::make_shared<PruneFlags>();
  Command prune = audit.subcommand("prune", "Apply retention and compression now");
  prune.option("--max-age", "TIME", pruning->max_age, "In place of the config's, such as 30d");
  prune.flag("--json", pruning->json, "Print an object");
  prune.action([&common, pruning] {
    return with_state_directory(
        common, [&](const auto& state) { return prune_audit_log(state, common, *pruning); });
  });
}

}  // namespace postern
