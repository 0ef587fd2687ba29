// The input is a list of edits to a sealed audit log. Each is a kind, a file, a line, a column, and
// text with its length in front.
#include <zstd.h>

#include <fstream>

#include "app/audit/reader.hpp"
#include "app/audit/verify/verify.hpp"
#include "broker/audit/ledger.hpp"
#include "proxy/audit/writer.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"
#include "scratch_directory.hpp"
#include "target.hpp"

namespace postern {
namespace {

enum class Edit : std::uint8_t {
  overwrite,
  insert,
  remove_line,
  copy_line,
  swap_lines,
  cut_off,
  mend_chain,  // as a forger would, who has no key
  remove_file,
  copy_file,
  rename_file,
  compress,
};
constexpr unsigned edit_kinds = 11;
constexpr std::size_t most_edits = 16;

struct File {
  std::string name;
  std::string bytes;
};

struct Genuine {
  std::vector<File> files;  // in order, and then the ledger
  std::vector<std::string> records;
  AuditPublicKeys keys;
};

// What no signature covers, a checkpoint's own line, is left out.
std::vector<std::string> read_records(AuditReader& reader, std::size_t most = SIZE_MAX) {
  std::vector<std::string> lines;
  for (const RecordView* record = nullptr; lines.size() < most && (record = reader.next());) {
    if (record->event() != "checkpoint") lines.emplace_back(record->line());
  }
  return lines;
}

void write_sealed_stream(const std::filesystem::path& directory, const AuditKey& key) {
  constexpr int rounds = 4;
  const AuditLedger ledger(directory, key);
  const auto writer = AuditWriter::open(directory, 900).value();
  bool written =
      ledger.append({{LedgerEvent::opened, {writer->last().stream}, writer->file_name()}})
          .has_value();
  for (int round = 1; round <= rounds; ++round) {
    writer->add(Record("request").text("host", "api.test").text("decision", "allow"));
    writer->add(Record("close").number("status", 200));
    written = written && writer->write();
    Checkpoint checkpoint{writer->last(), round == rounds, format_time(wall_now()), key.id()};
    checkpoint.signature = key.sign(checkpoint.signed_text());
    written = written && writer->write_checkpoint(checkpoint);
  }
  ensure(written && ledger.append({{LedgerEvent::sealed, writer->last()}}), "the log is written");
}

Genuine make_genuine() {
  const ScratchDirectory log;
  const ScratchDirectory state;
  const auto key = AuditKey::load_or_create(audit_key_directory(state.path())).value();
  write_sealed_stream(log.path(), key);
  auto reader = AuditReader::open({log.path()}).value();
  Genuine genuine{.records = read_records(reader), .keys = key.public_key()};
  const auto streams = list_log_streams(log.path()).value();
  for (const LogFile& file : streams.begin()->second) {
    genuine.files.push_back({file.name, read_file(file.path).value()});
  }
  const auto ledger = key.id() + ".ledger";
  genuine.files.push_back({ledger, read_file(log.path() / ledger).value()});
  return genuine;
}

void mend_chain(std::vector<File>& files) {
  constexpr std::string_view link = R"("prev":")";
  std::string prev(64, '0');
  for (File& file : files) {
    if (!file.name.ends_with(".jsonl")) continue;
    std::vector<std::string> lines;
    for (const auto text : split(file.bytes, '\n')) {
      std::string& line = lines.emplace_back(text);
      const auto at = line.rfind(link);
      if (at == std::string::npos) continue;
      prev = to_hex(sha256(line.replace(at + link.size(), prev.size(), prev)));
    }
    file.bytes = join(lines, "\n");
  }
}

void compress(File& file) {
  std::string packed(ZSTD_compressBound(file.bytes.size()), '\0');
  packed.resize(
      ZSTD_compress(packed.data(), packed.size(), file.bytes.data(), file.bytes.size(), 1));
  file = {file.name + std::string(compressed_log_suffix), packed};
}

void edit_lines(Edit edit, std::size_t row, std::size_t column, std::string_view text,
                std::string& bytes) {
  const auto views = split(bytes, '\n');
  std::vector<std::string> lines(views.begin(), views.end());
  const auto line = lines.begin() + static_cast<std::ptrdiff_t>(row % lines.size());
  const auto at = column % (line->size() + 1);
  const std::string other = lines[column % lines.size()];
  if (edit == Edit::overwrite) line->replace(at, text.size(), text);
  if (edit == Edit::insert) line->insert(at, text);
  if (edit == Edit::remove_line) lines.erase(line);
  if (edit == Edit::copy_line) lines.insert(line, other);
  if (edit == Edit::swap_lines) std::swap(*line, lines[column % lines.size()]);
  if (edit == Edit::cut_off) {
    line->resize(at);
    lines.erase(line + 1, lines.end());
  }
  bytes = join(lines, "\n");
}

std::vector<File> edited(std::vector<File> files, std::string_view edits) {
  ByteReader reader(edits);
  for (std::size_t count = 0; count < most_edits && reader.has_more() && !files.empty(); ++count) {
    const auto edit = static_cast<Edit>(reader.u8() % edit_kinds);
    const auto file = files.begin() + static_cast<std::ptrdiff_t>(reader.u8() % files.size());
    const std::size_t row = reader.u8();
    const std::size_t column = reader.u16();
    const auto text = reader.counted(1);
    if (edit < Edit::mend_chain) edit_lines(edit, row, column, text, file->bytes);
    if (edit == Edit::mend_chain) mend_chain(files);
    if (edit == Edit::remove_file) files.erase(file);
    if (edit == Edit::compress) compress(*file);
    if (edit != Edit::copy_file && edit != Edit::rename_file) continue;
    if (edit == Edit::copy_file) files.push_back(File(*file));
    std::string& name = edit == Edit::copy_file ? files.back().name : file->name;
    name.replace(column % name.size(), text.size(), text);
    std::ranges::replace(name, '/', '_');
  }
  return files;
}

}  // namespace

void fuzz(std::string_view input) {
  static const Genuine genuine = make_genuine();
  const ScratchDirectory log;
  for (const auto& [name, bytes] : edited(genuine.files, input)) {
    std::ofstream(log.path() / name, std::ios::binary) << bytes;
  }

  auto reader = AuditReader::open({log.path()}).value();
  auto records = read_records(reader, 1 + (input.size() % genuine.records.size()));
  auto resumed = AuditReader::open({log.path()}, reader.position()).value();
  auto rest = read_records(reader);
  auto resumed_rest = read_records(resumed);
  records.insert(records.end(), rest.begin(), rest.end());
  // Streams are merged by time, which leaves the order of equal times open.
  std::ranges::sort(rest);
  std::ranges::sort(resumed_rest);
  ensure(rest == resumed_rest, "a reader goes on where another stopped");

  const auto verified = verify_log({log.path()}, {.keys = genuine.keys, .strict = true});
  ensure(!input.empty() || (verified && verified->faults.empty()), "the genuine log verifies");
  if (!verified) return;
  for (const LogFault& fault : verified->faults) {
    const auto shown = fault.file + fault.message;
    ensure(printable(shown, shown.size()) == shown, "a fault is safe for a terminal");
  }
  // Only a checkpoint that was kept elsewhere can show that everything is gone.
  if (!verified->faults.empty() || records.empty()) return;
  ensure(records == genuine.records, "a log that verifies has the records that were written");
}

}  // namespace postern
