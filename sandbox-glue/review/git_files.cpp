#include "sandbox-glue/review/git_files.hpp"

#include <algorithm>
#include <array>

#include <openssl/evp.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"
#include "sandbox-glue/git/masking.hpp"
#include "sandbox-glue/git/roles.hpp"

namespace postern::view {
namespace {

// They come over in another way, or never.
constexpr auto git_names_passed_over = std::to_array<std::string_view>(
    {"objects", "host-objects", "lfs", "modules", "worktrees", "packed-refs", "index", "shallow",
     "config", "config.worktree", "commondir", "gitdir", "gc.pid", "gc.log"});

Content git_file_at(const Path& path) {
  auto content = read_kept_content(path);
  const bool is_leaf = content.type == EntryType::file || content.type == EntryType::link;
  return is_leaf ? std::move(content) : Content();
}

GitPlace place_in_copy(const GitCopy& copy, const Path& worktree, const Path& place) {
  return place_in_git(place.native(), copy.record().place.native().size(), worktree.native().size(),
                      false);
}

// What the host may have of the sandbox's file, if anything.
std::optional<Content> record_for_host(const GitCopy& copy, const Path& worktree,
                                       const Path& place) {
  auto content = git_file_at(copy.inside(place));
  if (lies_in(copy.record().lifted, place)) return content;
  const auto role = place_in_copy(copy, worktree, place).role;
  const auto relative = place.lexically_relative(worktree);
  // With either of these, and a HEAD, a directory of records would be a repository.
  if ((role != GitRole::data && role != GitRole::text) || content.type == EntryType::link ||
      is_among(relative, Path("objects")) || relative.filename() == "commondir") {
    return std::nullopt;
  }
  if (relative.extension() != ".sample") content.mode &= 0666U;
  if (role == GitRole::data || (content.type == EntryType::missing && relative != "HEAD")) {
    return content;
  }
  auto text = text_for_host(relative.native(), content.bytes, read_content(place).bytes);
  if (!text || content.large) return std::nullopt;
  content.bytes = std::move(*text);
  return content;
}

// Calls `take(place, is_record)`.
template <class Take>
void for_changed_git_files(const GitCopy& copy, const Path& worktree, const Take& take) {
  auto names = names_at(copy.inside(worktree));
  names.merge(names_at(copy.base(worktree)));
  const bool is_linked = look_at(copy.inside(worktree / "gitdir")).type == EntryType::file &&
                         worktree.parent_path().filename() == "worktrees";
  for (const auto& name : names) {
    if (is_among(git_names_passed_over, name) || name.starts_with("sharedindex.") ||
        (name == "refs" && !is_linked)) {
      continue;
    }
    for (const auto& change : list_differences(copy.base("/"), copy.inside("/"), worktree / name)) {
      const auto relative = change.place.lexically_relative(worktree);
      if (relative.extension() == ".lock" || relative == "logs/refs/stash") continue;
      const bool is_record = record_for_host(copy, worktree, change.place).has_value();
      // A wrecked HEAD is of no use to anyone.
      if (is_record || relative != "HEAD") take(change.place, is_record);
    }
  }
}

Result<> hold_git_file(const HeldStore& store, const GitCopy& copy, const Path& place) {
  using enum HeldStore::Tree;
  const auto keep = [&](HeldStore::Tree tree, const Content& content) -> Result<> {
    if (auto parent = store.parent_of(tree, place); !parent) return pass(parent);
    return put_content(store.path_of(tree, place), content);
  };
  const auto now = git_file_at(copy.inside(place));
  const bool is_held =
      !list_differences(store.path_of(base, "/"), store.path_of(inside, "/"), place).empty();
  auto done = is_held ? Result<>() : keep(base, git_file_at(copy.base(place)));
  if (done) done = keep(inside, now);
  // It is no longer this copy's to bring over. A directory may be in the way.
  if (done) std::ignore = put_content(copy.base(place), now);
  return done;
}

std::string hash_of_content(const Content& content) {
  const CPtr<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr);
  EVP_DigestUpdate(context.get(), content.bytes.data(), content.bytes.size());
  std::array<char, 65536> block;
  for (ssize_t got = 0; (got = ::read(content.large.get(), block.data(), block.size())) > 0;) {
    EVP_DigestUpdate(context.get(), block.data(), static_cast<std::size_t>(got));
  }
  std::string digest(32, '\0');
  EVP_DigestFinal_ex(context.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return to_hex(digest);
}

}  // namespace

bool is_object_name(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::vector<Path> changed_records(const GitCopy& copy, const Path& worktree) {
  std::vector<Path> places;
  for_changed_git_files(copy, worktree, [&places](const Path& place, bool is_record) {
    if (is_record) places.push_back(place);
  });
  return places;
}

Result<> hold_other_files(const HeldStore& store, const GitCopy& copy, const Path& worktree) {
  Result<> done;
  for_changed_git_files(copy, worktree, [&](const Path& place, bool is_record) {
    if (done && !is_record) done = hold_git_file(store, copy, place);
  });
  return done;
}

Result<> show_held_files(const HeldStore& store, const GitCopy& copy) {
  using enum HeldStore::Tree;
  for (const auto& change : list_differences(store.path_of(base, "/"), store.path_of(inside, "/"),
                                             copy.record().place)) {
    const auto& place = change.place;
    if (is_git_settings_name(place.filename()) || obstacle_above(copy.base(place)) ||
        look_at(copy.base(place)).type == EntryType::directory) {
      continue;
    }
    const auto content = git_file_at(store.path_of(inside, place));
    auto done = put_content(copy.base(place), content);
    if (done) done = put_content(copy.inside(place), content);
    if (!done) return done;
  }
  return {};
}

Result<bool> bring_record(const GitCopy& copy, const Path& worktree, const Path& place) {
  auto wanted = record_for_host(copy, worktree, place);
  if (!wanted) return false;
  Content& now = *wanted;
  const auto host = read_content(place);
  if (host.same_as(now)) return true;
  const auto before = git_file_at(copy.base(place));
  const auto masking = masking_of(place_in_copy(copy, worktree, place));
  const bool is_as_shown =
      host.same_as(before) ||
      (host.is_text() && (masking ? masked_text(*masking, host.bytes)
                                  : text_for_sandbox(host.bytes)) == before.bytes);
  if (!is_as_shown || obstacle_above(place)) return false;
  // A log that has only grown keeps what was masked.
  if (masking && host.is_text() && now.is_text() && now.bytes.starts_with(before.bytes)) {
    now.bytes.replace(0, before.bytes.size(), host.bytes);
  }
  now.mode = (now.mode & 0755U) | 0600U;
  auto swapped = swap_content(place, host, now);
  // Git takes an empty `rebase-merge` for a rebase in progress.
  for (Path above = place.parent_path(); look_at(copy.inside(above)).type == EntryType::missing &&
                                         put_content(above, {}) && above != copy.record().place;) {
    above = above.parent_path();
  }
  return swapped;
}

Result<> bring_large_files(const GitCopy& copy, const Path& repository) {
  const auto objects = repository / "lfs" / "objects";
  for (const auto& change : list_differences(copy.base("/"), copy.inside("/"), objects)) {
    const std::string name = change.place.filename();
    if (change.type != EntryType::file || !is_object_name(name)) continue;
    const auto place = objects / name.substr(0, 2) / name.substr(2, 2) / name;
    if (look_at(place).type != EntryType::missing) continue;
    auto content = read_kept_content(copy.inside(change.place));
    content.mode = 0644;
    if (content.type != EntryType::file || hash_of_content(content) != name) continue;
    if (auto done = put_content(place, content); !done) return done;
  }
  return {};
}

}  // namespace postern::view
