#include "sandbox-glue/git/index.hpp"

#include <arpa/inet.h>

#include <climits>
#include <cstring>

#include "proxy/core/crypto.hpp"
#include "proxy/core/text.hpp"
#include "proxy/wire/byte_reader.hpp"

namespace postern::view {
namespace {

// Eight bytes at a time, since an index can have a million paths. It may err towards yes.
bool may_have_odd_part(std::string_view path) {
  constexpr std::uint64_t ones = 0x0101010101010101U;
  constexpr std::uint64_t slashes = ones * '/';
  if (path.size() <= 8 || (path.front() | 1) == '/' || path.back() == '/') return true;
  for (std::size_t at = 0; at + 1 < path.size(); at += 8) {
    const char* start = path.data() + std::min(at, path.size() - 9);
    std::uint64_t bytes = 0;
    std::uint64_t next = 0;
    std::memcpy(&bytes, start, 8);
    std::memcpy(&next, start + 1, 8);
    // A byte of this is zero at `//` and at `/.`, which differ in one bit.
    const auto difference = (bytes ^ slashes) | ((next | ones) ^ slashes);
    if (((difference - ones) & ~difference & (ones << 7U)) != 0) return true;
  }
  return false;
}

bool stays_in_checkout(std::string_view path) {
  if (!may_have_odd_part(path)) return true;
  while (true) {
    const auto slash = path.find('/');
    const auto part = path.substr(0, slash);
    if (part.empty()) return false;
    if (part[0] == '.' && (part == "." || part == ".." || equals_ignoring_case(part, ".git"))) {
      return false;
    }
    if (slash == std::string_view::npos) return true;
    path.remove_prefix(slash + 1);
  }
}

class IndexEditor {
 public:
  IndexEditor(std::string_view index, std::size_t hash_size, IndexAuthor author)
      : body_(index.substr(0, index.size() - hash_size)), hash_size_(hash_size), author_(author) {}

  Result<EditedIndex> run(const std::function<void(IndexItem&)>& edit) {
    if (body_.size() < header_size || !body_.starts_with("DIRC")) return damaged();
    version_ = number_at(4, 4);
    if (version_ < 2 || version_ > 4) return fail("its version is unknown");
    for (auto left = number_at(8, 4); left > 0; --left) {
      if (auto done = edit_entry(edit); !done) return pass(done);
    }
    EditedIndex edited;
    while (position_ < body_.size()) {
      if (auto done = take_extension(edited); !done) return pass(done);
    }
    if (copied_ > 0) replace(body_.size(), 0, "");
    if (author_ == IndexAuthor::sandbox && ends_like_offsets(copied_ > 0 ? output_ : body_)) {
      return damaged();
    }
    if (copied_ == 0) return edited;
    if (needs_version_3_ && version_ == 2) output_[7] = 3;
    std::string count;
    append_number(number_at(8, 4) - dropped_, 4, count);
    output_.replace(8, 4, count);
    output_ += hash_size_ == 20 ? sha1(output_) : sha256(output_);
    edited.bytes = std::move(output_);
    return edited;
  }

 private:
  static constexpr std::size_t header_size = 12;
  static constexpr std::size_t time_offset = 8;
  static constexpr std::size_t device_offset = 16;
  static constexpr std::size_t mode_offset = 24;
  static constexpr std::size_t size_offset = 36;
  static constexpr std::size_t status_size = 40;
  static constexpr std::uint32_t assume_valid = 0x8000;
  static constexpr std::uint32_t has_more_flags = 0x4000;
  static constexpr std::uint32_t length_bits = 0xFFF;
  static constexpr std::uint32_t skip_worktree = 0x4000;
  // In place of a gitlink's device number, which git keeps and never looks at.
  static constexpr std::string_view parking_mark = "PSTN";
  static constexpr std::string_view fence_mark = "PSTF";

  static std::unexpected<Error> damaged() { return fail("it is damaged"); }

  // Git looks for this extension at a fixed distance from the end, and follows its offsets.
  static bool ends_like_offsets(std::string_view body) {
    const auto is_at = [body](std::size_t distance) {
      return body.size() >= distance &&
             body.substr(body.size() - distance).starts_with(std::string_view("EOIE\0", 5));
    };
    return is_at(12 + 20) || is_at(12 + 32);
  }

  std::uint32_t number_at(std::size_t offset, std::size_t width) const {
    std::uint32_t value = 0;
    std::memcpy(&value, body_.data() + offset, width);
    return ntohl(value) >> (8 * (4 - width));
  }

  IndexStamp stamp_at(std::size_t entry) const {
    return {number_at(entry + time_offset, 4), number_at(entry + time_offset + 4, 4),
            number_at(entry + size_offset, 4), (number_at(entry + mode_offset, 4) & 0100U) != 0};
  }

  void replace(std::size_t start, std::size_t size, std::string_view bytes) {
    if (copied_ == 0) output_.reserve(body_.size() + 1024);
    output_.append(body_.substr(copied_, start - copied_)).append(bytes);
    copied_ = start + size;
  }

  std::size_t padding_after(std::size_t size) const { return version_ == 4 ? 1 : 8 - (size % 8); }

  // Version 4 stores how much of the path before to drop, in seven bits a byte.
  std::optional<std::string_view> take_path() {
    std::size_t dropped = 0;
    while (version_ == 4) {
      if (position_ >= body_.size() || dropped > PATH_MAX) return std::nullopt;
      const auto byte = number_at(position_++, 1);
      dropped |= byte & 0x7FU;
      if (byte < 0x80U) break;
      dropped = (dropped + 1) << 7U;
    }
    const auto end = body_.find('\0', position_);
    if (end == std::string_view::npos || dropped > path_.size()) return std::nullopt;
    const auto text = body_.substr(position_, end - position_);
    position_ = end;
    if (version_ != 4) return text;
    path_.resize(path_.size() - dropped);
    return path_.append(text);
  }

  // The reverse, for a whole path.
  static std::string compressed_path(std::size_t dropped, std::string_view path) {
    std::string bytes(1, static_cast<char>(dropped & 0x7FU));
    while ((dropped >>= 7U) != 0) {
      bytes.insert(0, 1, static_cast<char>(0x80U | (--dropped & 0x7FU)));
    }
    return bytes.append(path);
  }

  Result<> edit_entry(const std::function<void(IndexItem&)>& edit) {
    const auto start = position_;
    const auto length_before = path_.size();
    const auto flags_at = start + status_size + hash_size_;
    if (flags_at + 4 > body_.size()) return damaged();
    auto flags = number_at(flags_at, 2);
    const bool is_extended = (flags & has_more_flags) != 0;
    auto more_flags = is_extended ? number_at(flags_at + 2, 2) : 0;
    const auto path_at = position_ = flags_at + (is_extended ? 4 : 2);
    const auto path = take_path();
    if (!path || path->size() > PATH_MAX ||
        std::min<std::size_t>(path->size(), length_bits) != (flags & length_bits)) {
      return damaged();
    }
    const auto stored_path = body_.substr(path_at, position_ - path_at);
    position_ += padding_after(position_ - start);
    if (position_ > body_.size()) return damaged();

    const auto kind = number_at(start + mode_offset, 4) & 0170000U;
    if (author_ == IndexAuthor::sandbox) {
      if (kind == 0040000U) return fail("it is sparse");
      if (path->empty()) return fail("it is split");
      if (!stays_in_checkout(*path)) return fail("it has the path {}", printable(*path, 100));
      if (kind != 0100000U && kind != 0120000U && kind != 0160000U) return damaged();
    }
    const bool is_assumed = (flags & assume_valid) != 0;
    const auto device = body_.substr(start + device_offset, 4);
    const IndexItem before{.path = *path,
                           .is_gitlink = kind == 0160000U,
                           .seen = stamp_at(start),
                           .object = body_.substr(start + status_size, hash_size_),
                           .is_skipped = (more_flags & skip_worktree) != 0,
                           .is_parked = kind == 0160000U && is_assumed && device == parking_mark,
                           .is_fenced = kind != 0160000U && device == fence_mark};
    auto after = before;
    edit(after);
    // The user's own `assume-unchanged` must outlast the parking.
    if (!before.is_gitlink || (is_assumed && !before.is_parked)) after.is_parked = false;
    if (before.is_gitlink) after.is_fenced = false;
    if (after.is_dropped) {
      if (version_ == 4 && !last_kept_length_) last_kept_length_ = length_before;
      ++dropped_;
      has_other_content_ = true;
      replace(start, position_ - start, "");
      return {};
    }
    const bool has_other_object =
        after.object.data() != before.object.data() && after.object != before.object;
    if (after.is_parked == before.is_parked && after.is_skipped == before.is_skipped &&
        after.is_fenced == before.is_fenced && !has_other_object && !last_kept_length_) {
      return {};
    }

    std::string entry(body_.substr(start, flags_at - start));
    if (after.is_fenced != before.is_fenced) {
      entry[time_offset] ^= 0x40;
      entry.replace(device_offset, 4, after.is_fenced ? fence_mark : std::string(4, '\0'));
    }
    if (has_other_object) {
      // With no times and no size, git reads the file to see whether it has changed.
      entry.replace(0, mode_offset, mode_offset, '\0');
      entry.replace(size_offset, 4, 4, '\0');
      entry.replace(status_size, hash_size_, after.object);
      has_other_content_ = true;
    }
    if (after.is_parked != before.is_parked) {
      flags ^= assume_valid;
      entry.replace(device_offset, 4, after.is_parked ? parking_mark : std::string(4, '\0'));
    }
    if (after.is_skipped != before.is_skipped) more_flags ^= skip_worktree;
    append_number(more_flags != 0 ? flags | has_more_flags : flags & ~has_more_flags, 2, entry);
    if (more_flags != 0) append_number(more_flags, 2, entry);
    needs_version_3_ = needs_version_3_ || more_flags != 0;
    entry +=
        last_kept_length_ ? compressed_path(*last_kept_length_, *path) : std::string(stored_path);
    last_kept_length_.reset();
    entry.append(padding_after(entry.size()), '\0');
    replace(start, position_ - start, entry);
    return {};
  }

  Result<> take_extension(EditedIndex& edited) {
    ByteReader reader(body_.substr(position_));
    const auto name = reader.bytes(4);
    const auto content = reader.counted(4);
    if (!reader.ok()) return damaged();
    if (name == "link") {
      if (author_ == IndexAuthor::sandbox) return fail("it is split");
      edited.shared_index = "sharedindex.";
      for (const char byte : content.substr(0, hash_size_)) {
        edited.shared_index += fmt::format("{:02x}", static_cast<unsigned char>(byte));
      }
    }
    // These two only speed up reading. Their offsets may be out of date by now, or lies.
    if ((name == "EOIE" || name == "IEOT") && (copied_ > 0 || author_ == IndexAuthor::sandbox)) {
      replace(position_, reader.position(), "");
    }
    // These are caches of what the entries were.
    if (has_other_content_ && (name == "TREE" || name == "UNTR" || name == "FSMN")) {
      replace(position_, reader.position(), "");
    }
    position_ += reader.position();
    return {};
  }

  std::string_view body_;  // without the checksum
  std::size_t hash_size_;
  IndexAuthor author_;
  std::uint32_t version_ = 0;
  std::size_t position_ = header_size;
  std::string path_;
  std::string output_;
  std::size_t copied_ = 0;  // how much of `body_` is in `output_`: none until something changes
  bool needs_version_3_ = false;
  bool has_other_content_ = false;
  std::uint32_t dropped_ = 0;
  std::optional<std::size_t> last_kept_length_;  // in version 4, after an entry was dropped
};

}  // namespace

Result<EditedIndex> edit_git_index(std::string_view index, std::size_t hash_size,
                                   IndexAuthor author,
                                   const std::function<void(IndexItem&)>& edit) {
  if (index.size() < hash_size) return fail("it is damaged");
  return IndexEditor(index, hash_size, author).run(edit);
}

bool is_within(const IndexPaths& paths, std::string_view path) {
  while (!paths.empty() && !paths.contains(path)) {
    const auto slash = path.rfind('/');
    if (slash == std::string_view::npos) return false;
    path = path.substr(0, slash);
  }
  return !paths.empty();
}

}  // namespace postern::view
