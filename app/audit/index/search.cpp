// The parts of `AuditIndex` that give records.
#include <algorithm>

#include "app/audit/index/directory_index.hpp"
#include "app/audit/index/selection.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// The order of all results.
struct SearchKey {
  std::int64_t time;
  std::int64_t part;
  std::int64_t place;

  auto operator<=>(const SearchKey&) const = default;
  std::string to_string() const { return fmt::format("{}_{}_{}", time, part, place); }
  static std::optional<SearchKey> parse(std::string_view text) {
    const auto pieces = split(text, '_');
    if (pieces.size() != 3) return std::nullopt;
    const auto time = parse_integer<std::int64_t>(pieces[0]);
    const auto part = parse_integer<std::int64_t>(pieces[1]);
    const auto place = parse_integer<std::int64_t>(pieces[2]);
    if (!time || !part || !place || *time == INT64_MAX) return std::nullopt;
    return SearchKey{*time, *part, *place};
  }
};

// One directory's results.
class SearchRows {
 public:
  SearchRows(DirectoryIndex& index, std::int64_t part, AuditFilter filter,
             const AuditPaging& paging)
      : index_(&index),
        part_(part),
        filter_(std::move(filter)),
        newest_first_(paging.newest_first),
        last_(SearchKey::parse(paging.after)),
        fetch_size_(paging.limit == 0 ? 1000 : std::min(paging.limit, largest_fetch) + 1) {}

  DirectoryIndex& index() const { return *index_; }
  void pop() { ++taken_; }
  const SearchKey* front() {
    if (taken_ == keys_.size() && !exhausted_) fetch();
    return taken_ < keys_.size() ? &keys_[taken_] : nullptr;
  }

 private:
  static constexpr std::uint64_t largest_fetch = 100'000;

  // With a LIMIT, SQLite reads only the end of each term's list instead of sorting them all.
  void fetch() {
    TimeSpan span = TimeSpan::of(filter_);
    std::string beyond;
    if (last_) {
      if (newest_first_) span.until = std::min(span.until, last_->time + 1);
      if (!newest_first_) span.since = std::max(span.since, last_->time);
      beyond = fmt::format("AND (found.time + 0, {}, found.record) {} ({}, {}, {})", part_,
                           newest_first_ ? '<' : '>', last_->time, last_->part, last_->place);
    }
    fetch_size_ = std::min(fetch_size_, largest_fetch);
    Statement rows(index_->database(),
                   fmt::format("{0} {1} ORDER BY time {2}, record {2} LIMIT {3}",
                               select_records(index_->database(), filter_, span), beyond,
                               newest_first_ ? "DESC" : "ASC", fetch_size_));
    keys_.clear();
    taken_ = 0;
    while (rows.step()) keys_.push_back({rows.integer(0), part_, rows.integer(1)});
    exhausted_ = keys_.size() < fetch_size_;
    // A record comes once for each of its terms that is wanted.
    keys_.erase(std::unique(keys_.begin(), keys_.end()), keys_.end());
    if (!keys_.empty()) last_ = keys_.back();
    fetch_size_ *= 4;
  }

  DirectoryIndex* index_;
  std::int64_t part_;
  AuditFilter filter_;
  bool newest_first_;
  std::optional<SearchKey> last_;
  std::uint64_t fetch_size_;
  std::vector<SearchKey> keys_;
  std::size_t taken_ = 0;
  bool exhausted_ = false;
};

SearchRows* first_in_order(std::vector<SearchRows>& sources, bool newest_first) {
  SearchRows* first = nullptr;
  for (SearchRows& source : sources) {
    const SearchKey* key = source.front();
    if (key == nullptr) continue;
    if (first == nullptr || (*key > *first->front()) == newest_first) first = &source;
  }
  return first;
}

}  // namespace

AuditIndex::AuditIndex() = default;
AuditIndex::AuditIndex(AuditIndex&& other) noexcept = default;
AuditIndex::~AuditIndex() = default;

Result<AuditIndex> AuditIndex::open(const AuditDirectories& directories, Start start) {
  AuditIndex index;
  std::set<std::filesystem::path> opened;
  for (const auto& directory : directories) {
    std::error_code error;
    if (!opened.insert(std::filesystem::canonical(directory, error)).second) continue;
    auto part = DirectoryIndex::open(directory, start);
    if (!part) return pass(part);
    index.parts_.push_back(std::move(*part));
  }
  return index;
}

Result<> AuditIndex::refresh(const IndexProgress& progress) {
  std::uint64_t total = 0;
  for (const auto& part : parts_) {
    auto bytes = part->survey();
    if (!bytes) return pass(bytes);
    total += *bytes;
  }
  std::uint64_t done = 0;
  const auto advance = [&](std::uint64_t bytes) {
    done = std::min(done + bytes, total);
    if (progress) progress(done, total);
  };
  for (const auto& part : parts_) {
    if (auto taken = part->take_in(advance); !taken) return taken;
  }
  return {};
}

Result<> AuditIndex::for_each_row(std::string_view sql,
                                  const std::function<void(const Statement&)>& visit) {
  for (const auto& part : parts_) {
    for (Statement rows(part->database(), sql); rows.step();) visit(rows);
    if (auto read = part->status(); !read) return read;
  }
  return {};
}

Result<IndexOverview> AuditIndex::overview() {
  IndexOverview overview;
  const auto add = [&overview](const Statement& row) {
    overview.records += row.count(0);
    overview.unreadable_lines += row.count(1);
    if (row.count(0) == 0) return;
    overview.first = std::min(overview.first.value_or(WallTime::max()), row.time(2));
    overview.last = std::max(overview.last.value_or(WallTime::min()), row.time(3));
  };
  auto read = for_each_row(
      "SELECT sum(records), sum(unreadable), min(first_time), max(last_time) FROM files", add);
  if (!read) return pass(read);
  return overview;
}

Result<LogPosition> AuditIndex::position() {
  LogPosition position;
  auto read = for_each_row(
      "SELECT stream, first_seq, offset FROM files ORDER BY first_seq",
      [&](const Statement& row) { position[row.text(0)] = {row.count(1), row.count(2)}; });
  if (!read) return pass(read);
  return position;
}

Result<std::string> AuditIndex::for_each(const AuditFilter& filter, const AuditPaging& paging,
                                         const std::function<bool(const RecordView&)>& visit) {
  auto last = SearchKey::parse(paging.after);
  if (!last && !paging.after.empty()) return fail("that is not the cursor of a page");
  std::vector<SearchRows> sources;
  sources.reserve(parts_.size());
  for (const auto& part : parts_) sources.emplace_back(*part, std::ssize(sources), filter, paging);
  RecordView record;
  std::uint64_t given = 0;
  bool wanted = true;
  SearchRows* source = first_in_order(sources, paging.newest_first);
  for (; source != nullptr && wanted; source = first_in_order(sources, paging.newest_first)) {
    last = *source->front();
    source->pop();
    if (source->index().fetch(last->place, record))
      wanted = visit(record) && ++given != paging.limit;
  }
  for (const auto& part : parts_) {
    if (auto read = part->status(); !read) return pass(read);
  }
  return source == nullptr ? std::string() : last->to_string();
}

Result<AuditPage> AuditIndex::search(const AuditFilter& filter, const AuditPaging& paging) {
  AuditPage page;
  auto next = for_each(filter, paging, [&page](const RecordView& record) {
    page.records.emplace_back(record.line());
    return true;
  });
  if (!next) return pass(next);
  page.next = std::move(*next);
  return page;
}

Result<std::vector<std::string>> AuditIndex::flow(const std::string& id) {
  std::vector<std::string> records;
  RecordView record;
  for (const auto& part : parts_) {
    Statement rows(part->database(), R"(
        SELECT record FROM flows WHERE id = ?1 UNION SELECT close FROM flows WHERE id = ?1 UNION
        SELECT record FROM postings WHERE term IN (SELECT id FROM terms WHERE field = ?2 AND value = ?1)
        ORDER BY 1)");
    rows.with(id, static_cast<int>(AuditField::flow));
    while (rows.step()) {
      if (part->fetch(rows.integer(0), record)) records.emplace_back(record.line());
    }
    if (auto read = part->status(); !read) return pass(read);
  }
  return records;
}

Result<std::vector<std::string>> AuditIndex::open_flows(std::size_t limit) {
  std::multimap<WallTime, std::string, std::greater<>> found;
  RecordView record;
  for (const auto& part : parts_) {
    Statement rows(part->database(), "SELECT record FROM flows WHERE open ORDER BY time DESC");
    for (std::size_t count = 0; count < limit && rows.step();) {
      if (!part->fetch(rows.integer(0), record) || !part->is_live(record.text("stream"))) continue;
      found.emplace(record.time(), record.line());
      ++count;
    }
    if (auto read = part->status(); !read) return pass(read);
  }
  std::vector<std::string> records;
  for (auto& [time, line] : found) {
    if (records.size() < limit) records.push_back(std::move(line));
  }
  return records;
}

}  // namespace postern
