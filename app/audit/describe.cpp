#include "app/audit/describe.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "app/audit/formats.hpp"
#include "app/output/output.hpp"
#include "app/output/tokens.hpp"
#include "proxy/core/files.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

using MemberNames = std::set<std::string_view>;

// A value with a space is quoted, so that it cannot pass for further members.
std::string describe_members(const RecordView& record, const MemberNames& left_out) {
  static const MemberNames common{"v",          "stream", "seq",  "time",   "event", "session",
                                  "session_id", "host",   "port", "method", "path",  "prev"};
  std::string text;
  for (const auto& [key, json] : record.members()) {
    if (common.contains(key) || left_out.contains(key) || json == "{}") continue;
    const bool bare = json.starts_with('"') && !json.contains(' ') && !json.contains('\\');
    text += fmt::format(" {}={}", key, bare ? RecordView::text_of_json(json) : std::string(json));
  }
  return text;
}

std::string describe_flow_report(const RecordView& record) {
  static const MemberNames in_words{"bytes_out",          "bytes_in",        "duration_ms",
                                    "tokens_in",          "tokens_out",      "tokens_cached",
                                    "tokens_cache_write", "tokens_estimated"};
  auto text = fmt::format("{} out, {} in, {} ms", describe_bytes(record.number("bytes_out")),
                          describe_bytes(record.number("bytes_in")), record.number("duration_ms"));
  if (const Tokens tokens = tokens_of(record); tokens.total() > 0) {
    text += fmt::format(", {}{} ({})", record.flag("tokens_estimated") ? "an estimated " : "",
                        describe_token_count(tokens.total()), describe_token_kinds(tokens));
  }
  return text + describe_members(record, in_words);
}

}  // namespace

std::string describe_target(const RecordView& record) {
  std::string target = record.text("host");
  if (target.contains(':')) target = fmt::format("[{}]", target);
  if (record.has("port")) target += fmt::format(":{}", record.number("port"));
  if (record.has("method")) target.insert(0, record.text("method") + " ");
  return printable(target + record.text("path"), 2048);
}

std::string describe_record(const RecordView& record) {
  static const MemberNames decision_noise{"decision", "policy", "inspected", "intake",
                                          "suggestion"};
  static const MemberNames checkpoint_noise{"signed_hash", "signed_time", "signature"};
  std::string word(record.event());
  std::string rest = describe_target(record);
  if (record.is_decision()) {
    word = to_upper(record.text("decision"));
    rest += describe_members(record, decision_noise);
  } else if (word == "close" || word == "progress") {
    rest += describe_flow_report(record);
  } else {
    rest += describe_members(record, checkpoint_noise);
  }
  const auto session = record.has("session") ? record.text("session") : "-";
  return printable(
      fmt::format("{}  {}  {:10} {}", format_time(record.time()), session, word, trim(rest)), 8192);
}

bool is_bookkeeping(const RecordView& record) {
  return record.event() == "checkpoint" || record.event() == "rotate";
}

std::string describe_bytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, units.at(unit));
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool BufferedOutput::add(std::string_view text) {
  held_ += text;
  if (held_.size() >= std::size_t{64} << 10U) flush();
  return status_ == 0;
}

int BufferedOutput::flush() {
  if (status_ == 0) status_ = print_output(held_);
  held_.clear();
  return status_;
}

ProgressBar::~ProgressBar() {
  if (width_ > 0) std::ignore = write_all(STDERR_FILENO, fmt::format("\r{:{}}\r", "", width_));
}

void ProgressBar::operator()(std::uint64_t done, std::uint64_t total) {
  constexpr std::uint64_t cells = 30;
  const auto now = std::chrono::steady_clock::now();
  if (total == 0 || now - drawn_ < std::chrono::milliseconds(200)) return;
  drawn_ = now;
  if (::isatty(STDERR_FILENO) == 0) return;
  done = std::min(done, total);
  const auto line = fmt::format("\r{} [{:{}}] {:3}%", title_,
                                std::string(done * cells / total, '#'), cells, done * 100 / total);
  width_ = line.size();
  std::ignore = write_all(STDERR_FILENO, line);
}

}  // namespace postern
