#include "app/audit/reader.hpp"

#include <algorithm>
#include <iterator>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::vector<LogFile>::const_iterator log_file_from(const std::vector<LogFile>& files,
                                                   std::uint64_t first_seq) {
  return std::ranges::lower_bound(files, first_seq, {}, &LogFile::first_seq);
}

}  // namespace

Result<AuditReader> AuditReader::open(AuditDirectories directories, const LogPosition& from) {
  AuditReader reader(std::move(directories));
  for (const auto& [stream, position] : from) reader.sources_[stream].position = position;
  if (auto listed = reader.refresh(); !listed) return pass(listed);
  return reader;
}

Result<> AuditReader::refresh() {
  LogStreams streams;
  for (const auto& directory : directories_) {
    auto listed = list_log_streams(directory);
    if (!listed) return pass(listed);
    streams.merge(*listed);
  }
  for (auto& [stream, source] : sources_) source.listed = false;
  for (auto& [stream, files] : streams) {
    Source& source = sources_[stream];
    source.listed = true;
    source.files = std::move(files);
    const LogFile& last = source.files.back();
    const std::pair extent(last.first_seq, last.size);
    if (source.queued || std::exchange(source.seen, extent) == extent) continue;
    if (!last.compressed && source.position == StreamPosition{last.first_seq, last.size}) continue;
    const auto file = log_file_from(source.files, source.position.file);
    if (file != source.files.end()) enqueue(source, file->begun);
  }
  std::erase_if(sources_,
                [](const auto& entry) { return !entry.second.listed && !entry.second.queued; });
  return {};
}

void AuditReader::enqueue(Source& source, WallTime time) {
  source.queued = true;
  queue_.emplace(time, &source);
}

const RecordView* AuditReader::next() {
  while (given_ != nullptr || !queue_.empty()) {
    Source* source = std::exchange(given_, nullptr);
    if (source == nullptr) source = queue_.extract(queue_.begin()).mapped();
    if (!source->has_record && !advance(*source)) {
      source->queued = false;
      source->record = {};
      continue;
    }
    source->has_record = true;
    if (!queue_.empty() && queue_.begin()->first < source->record.time()) {
      enqueue(*source, source->record.time());
      continue;
    }
    source->has_record = false;
    source->position.offset = source->lines->offset();
    given_ = source;
    return &source->record;
  }
  return nullptr;
}

bool AuditReader::open_file(Source& source) {
  auto file = log_file_from(source.files, source.position.file);
  for (; file != source.files.end(); ++file) {
    if (file->first_seq != source.position.file) source.position = {file->first_seq, 0};
    auto lines = LineReader::open(*file);
    if (!lines) problems_.push_back(std::move(lines.error()));
    if (!lines || !*lines) continue;
    source.lines = std::move(*lines);
    source.lines->seek(source.position.offset);
    return true;
  }
  return false;
}

bool AuditReader::advance(Source& source) {
  while (source.lines || open_file(source)) {
    const auto file = log_file_from(source.files, source.position.file);
    while (const auto line = source.lines->next()) {
      if (source.record.parse(*line)) return true;
      source.position.offset = source.lines->offset();
      if (std::exchange(source.last_reported_file, source.position.file) != source.position.file &&
          file != source.files.end()) {
        problems_.push_back(
            {fmt::format("{} has lines that are no records; run `postern audit verify`",
                         printable(file->path.native()))});
      }
    }
    if (source.lines->failure()) problems_.push_back(*source.lines->failure());
    source.lines.reset();
    // A writer makes the next file before it ends this one, and may yet give it up. Had that file
    // a record before this one's end was read, this one is complete.
    const auto following = log_file_from(source.files, source.position.file + 1);
    if (following == source.files.end()) return false;
    if (following->size == 0 && std::next(following) == source.files.end()) return false;
    source.position = {following->first_seq, 0};
  }
  return false;
}

LogPosition AuditReader::position() const {
  LogPosition position;
  for (const auto& [stream, source] : sources_) position[stream] = source.position;
  return position;
}

}  // namespace postern
