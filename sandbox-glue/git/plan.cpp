#include "sandbox-glue/git/plan.hpp"

#include <algorithm>

#include "proxy/wire/byte_reader.hpp"
#include "sandbox-glue/git/subtree.hpp"

namespace postern::view {
namespace {

// Not JSON, since paths and configs need not be UTF-8.
struct PlanWriter {
  void text(std::string_view value) {
    append_number(value.size(), 4, bytes);
    bytes += value;
  }
  template <class Texts>
  void texts(const Texts& values) {
    append_number(values.size(), 4, bytes);
    for (const auto& value : values) text(std::string(value));
  }
  std::string bytes;
};

template <class Texts>
Texts take_plan_texts(ByteReader& reader) {
  Texts values;
  for (auto left = reader.number(4); left > 0 && reader.ok(); --left) {
    values.insert(values.end(), std::string(reader.counted(4)));
  }
  return values;
}

}  // namespace

GitPlace GitPlan::place_of(const Path& root, std::string_view path, bool is_directory) const {
  const auto top = root.native().size();
  auto nearest = path;
  while (nearest.size() > top && !known.contains(nearest)) nearest = parent_of(nearest);
  return place_in_git(path, top, nearest.size(), is_directory);
}

std::string GitPlan::encode() const {
  PlanWriter writer;
  for (const auto* path : {&working_directory, &store, &base, &inside}) writer.text(path->native());
  for (const auto* paths : {&served, &writable, &lifted, &hidden}) writer.texts(*paths);
  append_number(has_roaming_secret ? 1 : 0, 1, writer.bytes);
  append_number(known.size(), 4, writer.bytes);
  for (const auto& [place, directory] : known) {
    writer.text(place);
    writer.bytes += static_cast<char>(directory.standing);
    append_number(directory.looks_locked ? 1 : 0, 1, writer.bytes);
    writer.texts(directory.submodules);
    writer.texts(directory.hidden);
    writer.text(directory.fenced_checkout.native());
  }
  for (const auto& [place, texts] : configs) {
    for (const auto* text : {&place, &texts.first, &texts.second}) writer.text(*text);
  }
  return std::move(writer.bytes);
}

std::optional<GitPlan> GitPlan::decode(std::string_view bytes) {
  ByteReader reader(bytes);
  GitPlan plan;
  for (auto* path : {&plan.working_directory, &plan.store, &plan.base, &plan.inside}) {
    *path = reader.counted(4);
  }
  for (auto* paths : {&plan.served, &plan.writable, &plan.lifted, &plan.hidden}) {
    *paths = take_plan_texts<std::vector<Path>>(reader);
  }
  plan.has_roaming_secret = reader.u8() != 0;
  for (auto left = reader.number(4); left > 0 && reader.ok(); --left) {
    auto& directory = plan.known[std::string(reader.counted(4))];
    directory.standing = static_cast<Standing>(reader.u8());
    directory.looks_locked = reader.u8() != 0;
    directory.submodules = take_plan_texts<IndexPaths>(reader);
    directory.hidden = take_plan_texts<IndexPaths>(reader);
    directory.fenced_checkout = reader.counted(4);
  }
  while (reader.has_more()) {
    auto& texts = plan.configs[std::string(reader.counted(4))];
    texts.first = reader.counted(4);
    texts.second = reader.counted(4);
  }
  if (!reader.read_exactly()) return std::nullopt;
  return plan;
}

bool lies_in(const std::vector<Path>& directories, const Path& place) {
  return std::ranges::any_of(directories, [&](const Path& each) { return contains(each, place); });
}

}  // namespace postern::view
