#include "app/audit/written.hpp"

#include <algorithm>
#include <span>

#include <fmt/format.h>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

std::string written_name(const Written& entry) {
  std::string_view whole = entry.name;
  constexpr std::string_view branch = "refs/heads/";
  if (entry.kind == WriteKind::push && whole.starts_with(branch))
    whole.remove_prefix(branch.size());
  auto name = printable(whole, 80);
  const auto verb = printable(entry.verb, 20);
  if (entry.host.empty()) return "others";
  switch (entry.kind) {
    case WriteKind::push:
      if (verb == "lfs") return "LFS objects";
      return (verb == "delete" ? "delete " : "") + (name.empty() ? "unnamed refs" : name);
    case WriteKind::request:
      return fmt::format("{} {}", verb, name.empty() ? "other paths" : name);
    case WriteKind::unread:
      if (verb == "websocket") return std::string(trim("WebSocket " + name));
      return verb == "postgres" ? std::string(trim("database " + name)) : verb + " tunnel";
    default:
      return name.empty() ? "others" : name;
  }
}

std::string written_counts(const Written& entry) {
  std::vector<std::string> notes;
  if (entry.count > 1) notes.push_back(fmt::format("{} times", entry.count));
  for (const auto& [part, word] :
       {std::pair(entry.refused, "refused"), std::pair(entry.unconfirmed, "unconfirmed")}) {
    if (part > 0) notes.push_back(entry.count == 1 ? word : fmt::format("{} {}", part, word));
  }
  return notes.empty() ? "" : fmt::format(" ({})", join(notes, ", "));
}

// They share kind, host and repository.
std::string written_line(std::span<const Written> group, std::size_t most_names) {
  std::vector<const Written*> order;
  order.reserve(group.size());
  for (const Written& entry : group) order.push_back(&entry);
  // What did happen comes first, and then what happened most.
  std::ranges::sort(order, {}, [](const Written* entry) {
    return std::tuple(entry->refused == entry->count, ~entry->count, entry);
  });
  std::vector<std::string> names;
  for (const Written* entry : std::span(order).first(std::min(order.size(), most_names))) {
    names.push_back(written_name(*entry) + written_counts(*entry));
  }
  std::uint64_t more = 0;
  for (const Written* entry : std::span(order).subspan(names.size())) more += entry->count;
  if (more > 0) names.push_back(fmt::format("and {} more", more));

  const Written& first = group.front();
  std::string what;
  if (first.kind == WriteKind::push) {
    what = first.repository.empty() ? "push: "
                                    : fmt::format("push to {}: ", printable(first.repository, 80));
  }
  if (first.kind == WriteKind::mutation) what = "mutations: ";
  if (first.kind == WriteKind::tool) what = "tools: ";
  return fmt::format("  {}  {}{}\n", first.host.empty() ? "(more hosts)" : printable(first.host),
                     what, join(names, ", "));
}

}  // namespace

void LoggedWrites::take(const RecordView& record) {
  if (record.is_decision() && record.text("decision") == "allow" && !record.has("via")) {
    open_[record.text("id")] = {.host = record.text("host"),
                                .port = static_cast<std::uint16_t>(record.number("port")),
                                .protocol = record.text("protocol"),
                                .method = record.text("method"),
                                .path = record.text("path"),
                                .actions = record.text("actions"),
                                .websocket = record.flag("websocket"),
                                .failed = true};
  }
  if (record.event() != "close") return;
  auto closed = open_.extract(record.text("id"));
  if (!closed || (!record.has("address") && !record.has("parent_proxy"))) return;
  CarriedFlow& flow = closed.mapped();
  flow.add_actions(record.text("actions"));
  flow.rejected = record.text("rejected");
  flow.status = record.number("status");
  flow.failed = record.has("reason");
  tally_.add(flow);
}

std::vector<Written> LoggedWrites::entries() const {
  WriteTally all = tally_;
  for (const auto& entry : open_) all.add(entry.second);
  return all.entries();
}

WrittenLines describe_written(const std::vector<Written>& entries, WrittenRoom room) {
  WrittenLines lines;
  std::size_t places = 0;
  for (auto start = entries.begin(); start != entries.end();) {
    const auto end = std::find_if(start, entries.end(), [start](const Written& entry) {
      return entry.kind != start->kind || entry.host != start->host ||
             entry.repository != start->repository;
    });
    std::string& text = start->kind == WriteKind::unread ? lines.unread : lines.known;
    if (++places <= room.lines) text += written_line({start, end}, room.names);
    if (end == entries.end() || end->kind != start->kind) {
      if (places > room.lines) text += fmt::format("  and {} more like it\n", places - room.lines);
      places = 0;
    }
    start = end;
  }
  return lines;
}

}  // namespace postern
